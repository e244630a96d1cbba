"""The kinds of value that the page's calls take, with their limits."""

from typing import Annotated

from pydantic import Field

from taxasieve.reviewing.session import PAGE_IMAGES

Number = Annotated[int, Field(ge=0, lt=2**62)]
Text = Annotated[str, Field(max_length=10_000)]
StepName = Annotated[str, Field(min_length=1, max_length=200)]
Ids = Annotated[list[Text], Field(max_length=PAGE_IMAGES)]
# From an id to the latest revision of it that the page knows.
Seen = Annotated[dict[Text, Number], Field(min_length=1, max_length=PAGE_IMAGES)]
