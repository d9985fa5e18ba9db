"""A profile as one HTML page that needs no network. Only its timeline needs scripts."""

from pypto_mlir.runtime.profiling.page.document import notebook_html, page_text

__all__ = ["notebook_html", "page_text"]
