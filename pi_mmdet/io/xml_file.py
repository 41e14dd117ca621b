"""Reading XML one top-level element at a time, within the limits on JSON. No entity is ever resolved."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from pi_mmdet.core.errors import InputError
from pi_mmdet.io import limits
from pi_mmdet.io.raw_file import unpack


@dataclass(frozen=True)
class XmlDocument:
    """The root's tag, and its children as they are parsed. Tags are in lower case, without a namespace."""

    where: str
    tag: str
    children: Iterator[Element]


def read_xml(stored: bytes, where: str) -> XmlDocument:
    """Start to parse a file's bytes. An error further on is raised when `children` reaches it."""
    elements = _elements(unpack(stored, where).lstrip(), where)
    return XmlDocument(where, next(elements).tag, elements)


def text_of(element: Element | None, path: str = ".") -> str:
    """The stripped text at a path below an element; "" if there is none."""
    return "" if element is None else (element.findtext(path) or "").strip()


def _elements(data: bytes, where: str) -> Iterator[Element]:
    """The root as soon as it opens, and then each of its children as it closes."""
    open_elements: list[Element] = []
    try:
        for event, element in iterparse(io.BytesIO(data), ("start", "end"), forbid_dtd=True):
            if event == "start":
                element.tag = element.tag.rpartition("}")[2].lower()
                open_elements.append(element)
                if len(open_elements) > limits.MAX_NESTING:
                    raise InputError(f"{where} is nested too deeply: the formats read here need under 10 levels.")
            else:
                open_elements.pop()
            if len(open_elements) == 1:
                yield element
                # The parser runs ahead of its events, so later children may already be attached.
                if event == "end":
                    open_elements[0].remove(element)
    except DefusedXmlException:
        raise InputError(f"{where} has a DOCTYPE, whose entities are never resolved. Remove it.") from None
    except ParseError as error:
        fix = (
            "It ends early: copy or export it again."
            if "no element" in str(error)
            else "Fix it there, or save it as UTF-8."
        )
        raise InputError(f"{where} is not valid XML: {error}. {fix}") from None
    except InputError:
        raise
    except (ValueError, LookupError) as error:
        raise InputError(f"{where} declares an encoding that is not read ({error}). Save it as UTF-8.") from None
