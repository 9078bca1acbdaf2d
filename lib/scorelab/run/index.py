"""index.html: the page that links the reports and lessons of one command, and pools the studies."""

from collections.abc import Mapping
from html import escape
from pathlib import Path
from urllib.parse import quote

from scorelab.errors import InputError
from scorelab.reporting import blocks, frame
from scorelab.reporting.frame import Record
from scorelab.run import folder

TITLE, POOLED = "scorelab reports", "Across administrations"
ACROSS = "across-administrations"  # the folder of the pooled results


def entry(name: str, link: str, record: Record) -> str:
    """The line of a finished page. A lesson's record has only its `question`."""
    keys = record.get("parameters", {})
    title = keys.get("title") or record["question"]
    name += f". Data: {keys['source']}" if keys.get("source") else ""
    mark = blocks.tag("Simulated" if record.get("simulated") else None)
    about = f"<small>{mark}{escape(name)}</small>{escape(record.get('headline', ''))}"
    return f'<li><a href="{quote(link)}">{escape(title)}</a>{about}</li>'


def failure(name: str, cause: str) -> str:
    """A message can quote anything in the input, so this page, which people share, quotes none."""
    return f"<li><b>{escape(name)}</b> has no report. {cause} The command printed why.</li>"


def render(pooled: str, listings: Mapping[str, list[str]]) -> str:
    """The page, from the pooled section and the lines under each heading."""
    sections = [
        "\n".join([f'<h2>{heading}</h2>\n<ul class="index">', *lines, "</ul>"])
        for heading, lines in listings.items()
        if lines
    ]
    return frame.document(TITLE, f"<h1>{TITLE}</h1>", "\n".join([pooled, *sections]))


def pooled_section(records: Mapping[str, Record], out: Path) -> str:
    """Pool the equity studies in these subfolders of `out`, if they share any subgroup."""
    names = [name for name, record in records.items() if record.get("study") == "score_equity"]
    if len(names) < 2:
        return ""
    from scorelab.equity.administrations import Administration, pool
    from scorelab.reporting import read_table
    from scorelab.run.publishing import write_exhibits

    read = {
        name: Administration(*(read_table(out / name, table) for table in Administration._fields))
        for name in names
        if (out / name / "tables" / "replicates.csv").exists()  # a study of one form has none
    }
    judged = {name: each for name, each in read.items() if len(each.replicates)}
    if len(judged) < 2 or (result := pool(judged)).verdicts.empty:
        return ""
    simulated = any(records[name]["simulated"] for name in names)
    view, source = result.view(), "Simulated" if simulated else None
    with folder.staging(out / ACROSS) as staged:
        write_exhibits(staged, POOLED, result.tables(), [view], source)
        record = {"study": "administrations", "simulated": simulated, "inputs": list(judged)}
        folder.write_record(staged, record)
        folder.publish(staged, out / ACROSS)
    html = blocks.link_files(blocks.numbered(view.rendered(source)), out / ACROSS, f"{ACROSS}/")
    return f"<h2>{POOLED}</h2>\n{html}"


def refuse_foreign_page(path: Path) -> None:
    """Raise InputError if something is at `path` that is not a page of ours."""
    if path.exists() and not (path.is_file() and frame.GENERATOR.encode() in path.read_bytes()):
        raise InputError(
            f"{path} was not written by scorelab, and this run would replace it. Move it, or "
            "give another --out."
        )
