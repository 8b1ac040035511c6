"""ASL-LEX 2.0 phonological codes (Sehyr, Caselli et al.), mapped to notation terms."""

import csv
from dataclasses import dataclass
from pathlib import Path

from signavox.errors import SignavoxError
from signavox.lexicon.locations import BODY_LOCATIONS, CONTRALATERAL_PREFIX, LEFT_ARM_PREFIX
from signavox.lexicon.sign import WrittenSign
from signavox.motion.skeleton import Side
from signavox.motion.surface import SKIN_POINTS
from signavox_training.lexicon_check.asl_citizen import normalize_sign_name

# Each ASL-LEX handshape maps to several notation handshapes, the most common first.
HANDSHAPES = {
    "1": "1 bent-1 D lax-1", "3": "3 L-3", "4": "4 lax-4", "5": "5 lax-5", "7": "7", "8": "8",
    "a": "A open-A", "baby_o": "baby-O closed-X pinch", "bent_1": "X", "bent_l": "bent-L cocked-L",
    "bent_v": "bent-V bent-3", "c": "C curved-B", "closed_b": "B flat-B", "closed_e": "E",
    "curved_1": "curved-1 X", "curved_4": "curved-4", "curved_5": "curved-5 claw",
    "curved_h": "curved-H", "curved_l": "curved-L bent-L", "curved_v": "curved-V bent-V bent-3",
    "d": "D", "e": "E", "f": "F lax-F", "flat_1": "bent-1 lax-1", "flat_4": "bent-4",
    "flat_b": "bent-B bent-open-B open-flat-O curved-B flat-B lax-B lax-flat-B",
    "flat_h": "bent-H open-N closed-N", "flat_horns": "flat-horns", "flat_ily": "flat-ILY",
    "flat_m": "flat-M M", "flat_n": "flat-N N", "flat_o": "flat-O", "flat_v": "flat-V",
    "flatspread_5": "flat-5 curved-5 lax-5", "g": "G flat-L", "goody_goody": "open-7",
    "h": "H lax-H", "horns": "horns", "i": "I", "ily": "ILY", "k": "K", "l": "L lax-L",
    "o": "O flat-O", "open_8": "open-8", "open_b": "open-B flat-B curved-B lax-B lax-flat-B",
    "open_e": "open-E", "open_f": "open-F", "open_h": "open-H", "p": "K L-3", "r": "R", "s": "S",
    "spread_e": "spread-E", "spread_open_e": "claw spread-E", "stacked_5": "stacked-5", "t": "T",
    "v": "V lax-V", "w": "W 6", "y": "Y", "b": "flat-B open-B B", "lax": "curved-B",
}  # fmt: skip
_LOCATIONS = {
    "Neutral": "front centre spelling", "HeadTop": "crown", "HeadAway": "off the head",
    "Forehead": "forehead forehead-side temple", "Eye": "eye eyebrow",
    "Mouth": "mouth mouth-corner",
    "CheekNose": "cheek nose ear", "UpperLip": "upper-lip", "Chin": "chin jaw",
    "UnderChin": "under-chin", "Neck": "throat neck-side", "Clavicle": "collarbone",
    "Shoulder": "shoulder shoulder-top", "TorsoTop": "chest chest-side", "TorsoMid": "ribs",
    "TorsoBottom": "stomach", "Waist": "waist", "Hips": "hip", "BodyAway": "off the body",
    "UpperArm": "left.upper-arm", "ElbowFront": "left.crook", "ElbowBack": "left.elbow",
    "ForearmBack": "left.forearm", "ForearmFront": "left.forearm left.forearm-near",
    "ForearmUlnar": "left.forearm-under left.forearm-far", "ForearmRadial": "left.forearm",
    "WristBack": "left.wrist-back", "WristFront": "left.wrist-front", "ArmAway": "off the left arm",
    "Palm": "left.palm", "PalmBack": "left.back", "Heel": "left.heel",
    "FingerFront": "left.middle-inside", "FingerBack": "left.middle-back",
    "FingerRadial": "left.index-side left.thumb-side left.web", "FingerUlnar": "left.edge",
    "FingerTip": "left.index left.middle", "HandAway": "off the left hand",
}  # fmt: skip
_HEAD_LOCATIONS = {
    name for name, (point, _) in BODY_LOCATIONS.items() if SKIN_POINTS[point].joint == "head"
}
_SIGN_TYPES = {
    "OneHanded": "one hand",
    "SymmetricalOrAlternating": "both, mirrored or alternating",
    "SymmetryViolation": "both move, differently",
}
_FLAG_LABELS = {
    "RepeatedMovement": "repeated", "Contact": "contact", "UlnarRotation": "twists",
    "FlexionChange": "opens or closes", "SpreadChange": "spread changes",
}  # fmt: skip
_REQUIRED_COLUMNS = ("EntryID", "Handshape.2.0", "SignType.2.0", "MajorLocation.2.0")


@dataclass(frozen=True)
class AslLexCoding:
    """One table row. Later morphemes of a compound have the column suffixes M2 and M3."""

    row: dict[str, str]

    def get_code(self, column: str) -> str:
        code = self.row.get(f"{column}.2.0") or ""
        return "" if code == "NA" else code

    def get_handshapes(self, column: str = "Handshape") -> list[str]:
        return HANDSHAPES.get(self.get_code(column).lower(), "").split()

    @property
    def is_two_handed(self) -> bool:
        # A sign on the non-dominant arm is coded as one-handed, although both hands are raised.
        is_on_arm = self.get_code("MinorLocation").startswith(("Wrist", "Forearm", "Elbow"))
        return is_on_arm or self.get_code("SignType") != "OneHanded"

    @property
    def handshapes(self) -> list[str]:
        return self.get_handshapes() + self.get_handshapes("NonDominantHandshape")

    def __str__(self) -> str:
        suffixes = [suffix for suffix in ("", "M2", "M3") if self.get_code(f"Handshape{suffix}")]
        return " THEN ".join(map(self._format_morpheme, suffixes))

    def _format_morpheme(self, suffix: str) -> str:
        base_shape = "|".join(self.get_handshapes(f"NonDominantHandshape{suffix}")) or "hand"
        codes = (self.get_code(name + suffix) for name in ("MinorLocation", "SecondMinorLocation"))
        locations = [_LOCATIONS.get(code, code) for code in dict.fromkeys(codes) if code]
        names = [name if name.startswith("off ") else name.replace(" ", "|") for name in locations]
        fields = [
            "|".join(self.get_handshapes(f"Handshape{suffix}")),
            _SIGN_TYPES.get(self.get_code(f"SignType{suffix}"), f"left {base_shape} as a base"),
            " to ".join(names).replace("front|centre|spelling", "space"),
            "path " + (self.get_code(f"Movement{suffix}") or "none").lower(),
            *(text for flag, text in _FLAG_LABELS.items() if self.get_code(flag + suffix) == "1"),
        ]
        return ", ".join(fields)

    def confirms_handshape(self, written: WrittenSign) -> bool:
        return any(key.poses[Side.RIGHT].shape in self.get_handshapes() for key in written.keys)

    def find_mismatches(self, written: WrittenSign) -> list[str]:
        """Return the parameters of `written` that contradict the first morpheme's codes."""
        poses = [key.poses[Side.RIGHT] for key in written.keys]
        locations = {pose.place.removeprefix(CONTRALATERAL_PREFIX) for pose in poses}
        is_two_handed = len(written.keys[0].poses) == 2
        location_matches = {
            "Head": not locations.isdisjoint(_HEAD_LOCATIONS),
            "Hand": is_two_handed or any(name.startswith(LEFT_ARM_PREFIX) for name in locations),
        }.get(self.get_code("MajorLocation"), True)
        is_repeated = len(written.keys) > 3 or any(key.times > 1 for key in written.keys)
        mismatches = {
            "handshape": self.get_handshapes() and not self.confirms_handshape(written),
            "hands": is_two_handed != self.is_two_handed and not self.get_code("HandshapeM2"),
            "place": self.get_code("Contact") == "1" and not location_matches,
            "repetition": self.get_code("RepeatedMovement") == "1" and not is_repeated,
        }
        return [name for name, is_mismatch in mismatches.items() if is_mismatch]


def read_asl_lex_table(path: Path) -> dict[str, AslLexCoding]:
    """Return the rows, keyed by `normalize_sign_name` of their EntryID."""
    try:
        # The published table has invalid UTF-8 in unused columns.
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            reader = csv.DictReader(file)
            for column in _REQUIRED_COLUMNS:
                if column not in (reader.fieldnames or ()):
                    raise SignavoxError("invalid_table", f"{path} has no column {column}.")
            rows = [row for row in reader if row["EntryID"]]
    except (OSError, csv.Error) as error:
        raise SignavoxError("invalid_table", f"Cannot read {path}: {error}") from error
    return {normalize_sign_name(row["EntryID"]): AslLexCoding(row) for row in rows}
