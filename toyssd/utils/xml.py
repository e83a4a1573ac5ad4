"""Reading users' XML with size and nesting limits. Entities are never expanded."""

import io
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from toyssd.errors import InputError
from toyssd.utils.file_reading import LARGE_FILE_BYTES, MAX_NESTING_DEPTH, read_bytes


def read_xml(path: Path) -> Element:
    """Parse the XML file at `path`, and return its root element with namespaces removed from all tags."""
    content, depth = read_bytes(path, LARGE_FILE_BYTES).lstrip(), 0
    try:
        for event, element in iterparse(io.BytesIO(content), ("start", "end")):
            element.tag = element.tag.rpartition("}")[2]
            depth += 1 if event == "start" else -1
            if depth > MAX_NESTING_DEPTH:
                raise ValueError(f"it is nested past the limit of {MAX_NESTING_DEPTH} levels")
    except DefusedXmlException as error:
        raise InputError(f"{path} declares XML entities, which are never expanded", "Remove its DOCTYPE") from error
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not valid XML in UTF-8: {error}", "Fix it, or save it again") from error
    return element
