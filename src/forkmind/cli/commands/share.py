"""`forkmind share`: write one run to a file for someone else."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from forkmind.cli.budget_flags import ask_to_go_on
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.passphrases import get_passphrase
from forkmind.cli.render.share import listing_lines, size
from forkmind.errors import InputError


def share(
    run: Annotated[str, Argument(help="A run's name, its id, or `last`.")],
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="A `.forkmind` file, or an `.html` page. Default: `ID.forkmind`."),
    ] = None,
    no_files: Annotated[bool, Option("--no-files", help="Leave the workspace out.")] = False,
    redact: Annotated[
        bool | None,
        Option(
            "--redact/--no-redact", help="Mask what looks like a secret. Default: only in a page.", show_default=False
        ),
    ] = None,
    patterns: Annotated[list[str] | None, Option("--redact-pattern", metavar="REGEX", help="Mask this too.")] = None,
    passphrase: Annotated[
        str | None, Option("--passphrase", "-p", help="Encrypt the file. With `-`, the passphrase is asked for.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would go in.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before writing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write one run to a file for someone else, with its forks, blame reports and files."""
    from forkmind.capsules.sealed_files import check_passphrase
    from forkmind.sharing.models import ShareOptions
    from forkmind.sharing.output import check_output
    from forkmind.sharing.packed import is_shared_file, share_packed
    from forkmind.sharing.page.writing import check_no_passphrase, has_page_name, is_shared_page, plan_page, share_page
    from forkmind.sharing.plan import plan_share

    is_page = out is not None and has_page_name(out)
    if is_page:
        check_no_passphrase(passphrase)
    if patterns and redact is False:
        raise InputError("A pattern asks for masking. Drop --redact-pattern or --no-redact.")
    if passphrase and passphrase.startswith("--"):
        raise InputError("--passphrase is followed by another flag. Give it the passphrase, or `-` to be asked.")
    if passphrase not in (None, "-"):
        check_passphrase(str(passphrase))
    if out:
        check_output(out, is_shared_page if is_page else is_shared_file)
    settings = current_settings()
    options = ShareOptions(files=not no_files, redact=is_page if redact is None else redact, patterns=patterns or ())
    with open_store(settings) as database:
        make_plan = plan_page if is_page else plan_share
        plan = make_plan(settings, database, run, options)
        listing = "\n".join(listing_lines(plan.listing))
        if dry_run:
            terminal.print_result(plan.listing, as_json, listing)
            return
        terminal.note(listing)
        if not yes:
            ask_to_go_on("Nothing was written")
        if passphrase == "-":
            passphrase = get_passphrase(None, ask_twice=True)
        target = out or Path(f"{plan.listing.run}.forkmind")
        shared = share_page(plan, target) if is_page else share_packed(plan, target, passphrase)
    encrypted = ", encrypted" if shared.encrypted else ""
    terminal.print_result(shared, as_json, f"Wrote {shared.path} ({size(shared.size_bytes)}{encrypted}).")
