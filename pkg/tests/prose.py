"""A paragraph to measure perplexity on."""

TEXT = """
The ferry left the harbour a little after six, when the fishing boats were already coming back.
Most of the passengers were on their way to work, and they sat inside with their coffee and their
newspapers. A few children stood at the rail and counted the islands as they went by. The captain
had made the same crossing for twenty years, and he said that no two mornings had ever been alike.
In winter the wind came from the north and the journey could take twice as long. In summer there
were so many visitors that the company had to borrow a second boat from the town across the bay.
There had been talk of a bridge since before the war, but the money was never found, and by now
most people on the island were glad of it. They liked to know who was coming, and they liked the
half hour in which there was nothing to do but look at the water.
""".replace("\n", " ").strip()
