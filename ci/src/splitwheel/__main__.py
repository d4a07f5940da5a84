from splitwheel.cli.app import main

main()
