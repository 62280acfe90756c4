"""Makes the experience that is shipped for one target, from a real episode on each example draft.

    python -m bench.seed --device opencl:cpu

It writes kb/seed/TARGET.jsonl.gz, an export, and kb/seed/TARGET.json, which says where that came from. Episodes that
are in the results folder, from here, bench.ablation or bench.gpu, are not run again.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bench.learning.survey import OutOfTimeError, Survey, add_options, pool, survey_of
from modelblaster.kb.exchange import export_outcomes
from modelblaster.kb.seeds import FOLDER, Provenance
from modelblaster.kb.store import open_store


async def make_seed(survey: Survey, folder: Path, command: str) -> Path:
    await survey.teach()
    device, file = survey.device, folder / f"{survey.folder.name}.jsonl.gz"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        async with open_store(Path(scratch, "knowledge.sqlite")) as store:
            outcomes = await pool(store, [survey.outcomes_file(each) for each in survey.drafts])
            await export_outcomes(store, file)
    firsts = {each.name: _first_outcome(survey.outcomes_file(each)) for each in survey.drafts}
    latest = max(each.get("at", 0) for each in firsts.values())
    provenance = Provenance(
        target=survey.folder.name,
        device=device.name,
        driver=device.driver,
        compiler=device.compiler,
        timing=device.timing,
        date=datetime.fromtimestamp(latest, UTC).date().isoformat(),
        command=command,
        drafts={name: each.get("episode") for name, each in firsts.items()},
        episodes=len(survey.drafts),
        outcomes=outcomes,
    )
    (folder / f"{survey.folder.name}.json").write_text(json.dumps(asdict(provenance), indent=1) + "\n")
    return file


def _first_outcome(export: Path) -> dict[str, Any]:
    records = map(json.loads, export.read_text(encoding="utf-8").splitlines())
    return next((each for each in records if each.get("type") == "outcome"), {})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_options(parser)
    parser.add_argument("--out", type=Path, default=FOLDER, help="the folder to write to")
    options = parser.parse_args()
    survey = survey_of(parser, options, options.device)
    command = f"python -m bench.seed --device {options.device} --budget {options.budget:g}"
    try:
        file = asyncio.run(make_seed(survey, options.out, command + f" --only {options.only}" * bool(options.only)))
    except OutOfTimeError:
        print("The time is up. Run it again to go on.", file=sys.stderr)
        return 3
    print(f"{file}: {len(survey.drafts)} episodes in {file.stat().st_size / 1000:.0f} kB")
    return 0


if __name__ == "__main__":
    sys.exit(main())
