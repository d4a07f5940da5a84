"""Makes a project: learns all that it can first, then writes every file or none."""

from splitwheel.init import changes, layout, managed, package, render, trial
from splitwheel.init.render import UNKNOWN_VERSION, Draft
from splitwheel.init.request import Request
from splitwheel.progress import Progress


def create(request: Request, progress: Progress) -> Draft:
    places = layout.choose(request)
    library_module = f"lib{request.module}"
    copies = managed.originals(
        places.library.name, library_module, places.thin.name, request.origin
    )
    files = {places.root / name: content for name, content in copies.items()}
    layout.refuse_existing(files)
    python = package.read(request.python, library_module) if request.python else None

    findings = trial.run(request, progress)
    surveys = [each.survey for each in findings.trials.values()]
    versions = [
        places.version,
        *(survey.version for survey in surveys),
        *(library.version for survey in surveys for library in reversed(survey.libraries)),
    ]
    draft = Draft(request, places, findings, python, next(filter(None, versions), UNKNOWN_VERSION))
    files |= render.owned_files(draft)
    layout.refuse_existing(files)
    changes.apply(files)
    return draft
