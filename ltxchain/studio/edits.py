"""The changes that the page may ask for, as its requests spell them."""

from typing import Annotated, Literal

from pydantic import Field

from ltxchain.server.shapes import Body
from ltxchain.studio.outline import Value

Frame = Annotated[int, Field(ge=0, le=10**7)]


class Change(Body):
    id: str = Field(max_length=64, description="A change that is sent twice is made once.")


class SetKey(Change):
    """An empty value takes the key away."""

    do: Literal["set"]
    table: Literal["track", "shot", "cast"]
    row: str = Field("", description="A shot's id, or a member's name.")
    key: str
    value: Value
    was: Value | None = Field(None, description="What the page showed. If the script has another, it is refused.")


class Insert(Change):
    do: Literal["insert"]
    after: str | None = Field(description="A shot's id, or null for the film's start.")


class Duplicate(Change):
    do: Literal["duplicate"]
    shot: str


class Move(Change):
    do: Literal["move"]
    shot: str
    after: str | None


class Delete(Change):
    do: Literal["delete"]
    shot: str


class MoveCut(Change):
    do: Literal["move_cut"]
    shot: str = Field(description="The one after the cut.")
    by: int = Field(ge=-(10**7), le=10**7, description="Frames.")


class ChooseTake(Change):
    do: Literal["choose_take"]
    shot: str
    seed: str = Field(pattern=r"^(0|[1-9][0-9]{0,18})$", description="As text, since JavaScript would round it.")


class AddRetake(Change):
    do: Literal["add_retake"]
    start: Frame
    end: Frame
    only: Literal["picture", "sound"] | None = None


class RemoveRetake(Change):
    do: Literal["remove_retake"]
    fields: dict[str, Value]


class AddMember(Change):
    do: Literal["add_member"]
    name: str


class RemoveMember(Change):
    do: Literal["remove_member"]
    name: str


class Travel(Change):
    """Each `keep` answers a text editor's save that has written over the page's changes."""

    do: Literal["undo", "redo", "keep_both", "keep_page", "keep_file"]


Rewrite = (
    SetKey
    | Insert
    | Duplicate
    | Move
    | Delete
    | MoveCut
    | ChooseTake
    | AddRetake
    | RemoveRetake
    | AddMember
    | RemoveMember
)
Edit = Annotated[Rewrite | Travel, Field(discriminator="do")]
