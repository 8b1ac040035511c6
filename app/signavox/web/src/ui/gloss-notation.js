// Gloss notation: plain-English explanations of its codes, and the inline format of a sentence.

const PRONOUNS = {
  IX: { "1p": "I, me", "2p": "you", "3p": "he, she, it", loc: "there, here" },
  POSS: { "1p": "my", "2p": "your", "3p": "his, her, its" },
  SELF: { "1p": "myself", "2p": "yourself", "3p": "himself, herself, itself" },
};
const PLURAL_PRONOUNS = {
  IX: { "1p": "we, us", "2p": "you all", "3p": "they, them" },
  POSS: { "1p": "our", "2p": "your (plural)", "3p": "their" },
  SELF: { "1p": "ourselves", "2p": "yourselves", "3p": "themselves" },
};
const LOCI = {
  "1p": "the signer",
  "2p": "the addressee",
  "3p": "someone else",
  left: "the signer's left",
  right: "the signer's right",
};
const PATTERN_EXPLANATIONS = [
  [/^(?:ns-)?fs-(.+)$/, "$1, fingerspelled"],
  [/^ns-(.+)$/, "the name $1"],
  [/^#(.+)$/, "$1, a fingerspelled loan sign"],
  [/^AGE-(\d+)$/, "$1 years old"],
  [/^YEAR-(\d+)$/, "the year $1"],
  [/^(.+)_(\d+)$/, "variant $2 of the sign $1"],
  [/^([A-Z']+(?:-[A-Z']+)+)$/, "one sign for these words"],
];

/** Returns the meaning of the codes in `gloss`, or "" if it has none. */
export function explainGloss(gloss) {
  const inflection = gloss.match(/^(.+):([123]p|left|right)(?:>([123]p|left|right))?$/);
  if (inflection) {
    const [, citationForm, first, second] = inflection;
    const direction = second ? `from ${LOCI[first]} to ${LOCI[second]}` : `toward ${LOCI[first]}`;
    return [explainGloss(citationForm), `directed ${direction}`].filter(Boolean).join("; ");
  }
  const [, kind, person, plural] = gloss.match(/^(IX|POSS|SELF)-([123]p|loc)(-pl)?$/) ?? [];
  const pronoun = (plural ? PLURAL_PRONOUNS : PRONOUNS)[kind]?.[person];
  if (pronoun) return kind === "IX" ? `${pronoun} (pointing)` : pronoun;
  const match = PATTERN_EXPLANATIONS.find(([pattern]) => pattern.test(gloss));
  return match ? gloss.replace(...match) : "";
}

/** Formats `glosses` with their non-manual markers inline: `wh[HOW IX-2p]`. Skips null glosses. */
export function formatSentence({ glosses, marks: markers }) {
  const openKinds = [];
  let text = "";
  glosses.forEach((gloss, index) => {
    if (gloss === null) return;
    const activeMarkers = markers.filter(({ start, end }) => start <= index && index < end);
    activeMarkers.sort((a, b) => b.end - a.end);
    const activeKinds = new Set(activeMarkers.map(({ kind }) => kind));
    while (!openKinds.every((kind) => activeKinds.has(kind))) {
      openKinds.pop();
      text += "]";
    }
    const newKinds = [...activeKinds].filter((kind) => !openKinds.includes(kind));
    openKinds.push(...newKinds);
    text += ` ${newKinds.map((kind) => `${kind}[`).join("")}${gloss}`;
  });
  return text.trimStart() + "]".repeat(openKinds.length);
}
