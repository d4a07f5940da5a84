"""Makes a project: learns all that it can first, then writes every file or none."""

from splitwheel.init import backend, changes, layout, managed, package, render, trial
from splitwheel.init.render import UNKNOWN_VERSION, Draft
from splitwheel.init.request import Request
from splitwheel.progress import Progress


def create(request: Request, progress: Progress) -> Draft:
    places = layout.choose(request)
    route = backend.route(
        backend.Choice(request.origin, request.vendor), [places.library.name, places.thin.name]
    )
    copies = managed.originals(route, places.library.name, request.origin)
    files = {places.root / name: content for name, content in copies.items()}
    layout.refuse_existing(files)
    python = package.read(request.python, request.library_module) if request.python else None

    findings = trial.run(request, progress)
    surveys = [item.survey for item in findings.trials.values()]
    versions = [
        places.version,
        *(survey.version for survey in surveys),
        *(library.version for survey in surveys for library in reversed(survey.libraries)),
    ]
    version = next(filter(None, versions), UNKNOWN_VERSION)
    draft = Draft(request, places, findings, python, version, route)
    files |= render.owned_files(draft)
    layout.refuse_existing(files)
    changes.apply(files)
    return draft
