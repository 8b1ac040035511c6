// Element constructors, for the page and for <signavox-avatar>.

/** String `children` become text nodes, so user input is never parsed as HTML. */
export function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

export const createButton = (className, onclick, ...children) =>
  createElement("button", { type: "button", className, onclick }, ...children);
