"""What a list's columns mean. To pass over a time or a channel would give someone else's audio without a word."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from unicodedata import normalize

_TIME = re.compile(
    r"(?:(?:(\d+):)?(\d+):)?((?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,2})?)(?: ?(?:s|secs?))?", re.IGNORECASE
)
# A date, a Unix time or a telephone number is no place in a recording.
_NO_PLACE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?([-/.])\d\d?\1\d{2,4}\b.*|\+\d.*|\d{10,}(\.\d*)?|\D*")
_WORD = re.compile(r"[^\W\d_]+\d*")
_JOINED = re.compile(r"(?<=[a-z])(?=[A-Z])|(?i:(?<=start)|(?<=begin)|(?<=end)|(?<=stop))(?i:(?=time|sec|ms))")

_ROLES = {
    word: role
    for role, words in {
        "start": "start starts begin beginning beg onset from tmin xmin tstart tbeg tbegin stime t0",
        "end": "end ends ending stop finish to until tmax xmax tend tstop etime",
        "duration": "duration dur length len",
        "offset": "offset",
    }.items()
    for word in words.split()
}
_UNITS = dict.fromkeys(["s", "ss", "sec", "secs", "second", "seconds"], 1.0)
_UNITS |= dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 0.001)
_FILLERS = {"time", "timestamp", "ts", "t", "at", "in", "seg", "segment", "clip", "utt", "utterance", "turn", "speech"}
_FILLERS |= {"h", "hh", "m", "mm"}
_OTHER_TIME_WORDS = re.compile(
    r"start|begin|onset|offset|finish|stop$|end$|^(time|timestamp|timecode|tc|position|pos|range|span|interval"
    r"|in|out|st|et|t\d|anfang|ende|von|bis|d[eé]but|fin|in[ií]cio|fim|inizio|fine)$"
)
_ABBREVIATED_PAIRS = {("s", "e"), ("b", "e"), ("ts", "te"), ("tb", "te"), ("st", "en"), ("st", "ed")}
# A call centre's own measures, and words that only end as "end" does.
_NOT_PLACES = {"hold", "talk", "wait", "ring", "wrap", "queue", "handle", "handling", "response", "processing"}
_NOT_PLACES |= {"utc", "tz", "zone", "timezone", "weekend", "backend", "frontend", "friend", "spend", "trend"}
_SIDES = {"channel": ("channel", "chan", "ch", "kanal", "kanaal", "canal", "canale"), "track": ("track",)}
_NUMBERING = {"audio", "id", "no", "nr", "num", "number", "index", "idx", "tag", "label"}
_PERHAPS_CHANNEL = {*_SIDES["channel"], "side", "leg"}
_CHANNEL_NAMES = {"a": 1, "b": 2, "l": 1, "r": 2, "left": 1, "right": 2}
_OR_RENAME = "rename the column if it means something else"


def seconds_in(text: str, column: str, separator: str = ",", unit: float = 1.0) -> float | None:
    """A plain number counts `unit` seconds."""
    if not text:
        return None
    time = _TIME.fullmatch(normalize("NFKC", text))
    if not time:
        raise ValueError(f"the {column} '{text}' is not a time such as 83.5 or 1:23.5")
    # A spreadsheet that parts cells by semicolons has decimal commas. Milliseconds are often grouped by either mark.
    marks = ",." if unit != 1 else "," if separator != ";" else ""
    if marks and re.fullmatch(rf"[1-9]\d{{0,2}}[{marks}]\d{{3}}", text):
        raise ValueError(f"the '{text[-4]}' in the {column} '{text}' could mark decimals or thousands; leave it out")
    hours, minutes, seconds = time.groups("0")
    number = 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
    return number if unit == 1 or ":" in text or text[-1].isalpha() else round(number * unit, 9)


def side_in(text: str, side: str) -> int | None:
    """A channel or track, counted from 1."""
    if side == "channel" and text.casefold() in _CHANNEL_NAMES:
        return _CHANNEL_NAMES[text.casefold()]
    if text and not re.fullmatch(r"\d{1,4}([.,]0+)?", text):
        raise ValueError(f"the {side} '{text}' is not a number counted from 1; {_OR_RENAME}")
    return int(re.split("[.,]", text)[0]) if text else None


@dataclass(frozen=True)
class Columns:
    """Each role's column, of path, speaker, start, end, duration, channel and track, and the `others` by name.

    A plain number of time counts `unit` seconds.
    """

    roles: Mapping[str, int]
    others: Mapping[str, int]
    unit: float


def columns_of(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Columns:
    """The rows are as wide as the header. Raises ValueError, with a column's name, where it would have to guess."""
    names = [name.casefold() for name in header]
    for name in ("path", "speaker", "start", "end", "channel", "track"):
        if names.count(name) > 1:
            raise ValueError(f"the header has two '{name}' columns")
    values = [list(dict.fromkeys(filter(None, (row[index] for row in rows)))) for index in range(len(header))]
    words = [_WORD.findall(_JOINED.sub(" ", name).casefold()) for name in header]
    roles: dict[str, int] = {name: names.index(name) for name in ("path", "speaker") if name in names}
    for side, spellings in _SIDES.items():
        for index, own in enumerate(words):
            numbered = [word for word in own if word not in _NUMBERING] in ([each] for each in spellings)
            if names[index] == side or (side not in names and numbered and _are_sides(values[index], side)):
                if any(re.fullmatch(r"0+([.,]0+)?", value) for value in values[index]):
                    raise ValueError(f"the column '{header[index]}' has a 0; count {side}s from 1, or {_OR_RENAME}")
                roles[side] = index

    for index, own in enumerate(words) if "channel" not in roles else ():
        sides = {value.casefold() for value in values[index]}
        if _PERHAPS_CHANNEL & {*own} and "count" not in own and sides and sides <= {"0", "1", "2", *_CHANNEL_NAMES}:
            raise ValueError(
                f"cannot tell whether '{header[index]}' picks a channel; name it 'channel', or {_OR_RENAME}"
            )

    times, unit = _time_columns(header, words, values, set(roles.values()))
    roles |= times
    if not times:
        _check_for_ranges(header, rows, roles)
    others: dict[str, int] = {}
    for index, name in enumerate(header):
        if name and index not in roles.values() and names[index] not in ("start", "end"):
            others[f"{name}_{index + 1}" if name in others else name] = index
    return Columns(roles, others, unit)


def _are_sides(values: Sequence[str], side: str) -> bool:
    with suppress(ValueError):
        return bool([side_in(value, side) for value in values])
    return False


def _time_columns(
    header: Sequence[str], words: Sequence[Sequence[str]], values: Sequence[Sequence[str]], taken: set[int]
) -> tuple[dict[str, int], float]:
    plain = {name.casefold(): index for index, name in enumerate(header) if values[index]}
    plain = {role: plain[role] for role in ("start", "end") if role in plain}
    if len(plain) == 2:
        return plain, 1.0
    found: dict[str, list[int]] = {role: [index] for role, index in plain.items()}
    unclear, units = [], {}
    for index, own in enumerate(words):
        if index in taken or index in plain.values() or all(map(_NO_PLACE.fullmatch, values[index])):
            continue
        before = words[index - 1] if index else []
        is_time_of_day = "date" in before and own[-1:] == ["time"] and ":" in values[index][0]
        telling = [word for word in own if word not in _FILLERS and word not in _UNITS]
        if is_time_of_day or (_NOT_PLACES & {*own} and not {*telling} & _ROLES.keys() - {"offset"}):
            continue
        if (*before, *own) in _ABBREVIATED_PAIRS:
            unclear += [index - 1, index]
        units[index] = next((_UNITS[word] for word in own if word in _UNITS), 1.0)
        if len(telling) == 1 and telling[0] in _ROLES and not ("m" in own and ":" not in values[index][0]):
            found.setdefault(_ROLES[telling[0]], []).append(index)
        elif any(_ROLES.get(word) == "duration" for word in own):
            unclear += [index] if "start" in plain else []
        elif any(word in _ROLES or _OTHER_TIME_WORDS.search(word) for word in own) or ":" in values[index][0]:
            unclear += [index] if any(_TIME.match(value) for value in values[index]) else []
    if "offset" in found:  # it ends an onset, and starts a duration
        is_end = any("onset" in words[index] for index in found.get("start", []))
        found.setdefault("end" if is_end else "start", []).extend(found.pop("offset"))
    if "end" in found or "start" not in found:  # then it is the whole file's, or says nothing new
        found.pop("duration", None)
    chosen = [index for indices in found.values() for index in indices]
    scales = {units.get(index, 1.0) for index in chosen}
    if len(found) == len(chosen) == 2 and len(scales) == 1:
        return {role: index for role, (index,) in found.items()}, scales.pop()
    if doubtful := [index for index in sorted({*chosen, *unclear}) if index not in plain.values()]:
        named = " and ".join(f"'{header[index]}'" for index in doubtful)
        raise ValueError(
            f"cannot tell which part of the audio is meant by {named}; give columns 'start' and 'end' in seconds,"
            " or rename a column that means something else"
        )
    return plain, 1.0


def _check_for_ranges(header: Sequence[str], rows: Sequence[Sequence[str]], roles: Mapping[str, int]) -> None:
    """Whatever their names, two rising numbers that differ between the rows of one file are a range."""
    files = [tuple(row[roles[role]] for role in ("path", "channel", "track") if role in roles) for row in rows]
    for index in range(len(header) - 1) if len(set(files)) < len(files) else ():
        with suppress(ValueError):
            ranges = [tuple(float(cell.replace(",", ".")) for cell in row[index : index + 2]) for row in rows]
            differ = len(set(zip(files, ranges, strict=True))) > len(set(files))
            if not {index, index + 1} & set(roles.values()) and differ and all(a < b for a, b in ranges):
                break
    else:
        return
    raise ValueError(
        f"the columns '{header[index]}' and '{header[index + 1]}' look like times; name them 'start' and 'end',"
        " or take them out"
    )
