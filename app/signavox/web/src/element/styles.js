// The style sheet of the element's shadow tree.
export const STYLES = `
:host {
  display: inline-flex;
  flex-direction: column;
  width: 24rem;
  max-width: 100%;
  height: 28rem;
}
:host([hidden]),
:host([captions="off"]) [part="captions"],
:host(:not([converse])) form,
[hidden] {
  display: none;
}
[role="figure"] {
  display: flex;
  flex: 1;
  flex-direction: column;
  min-height: 0;
}
[part="viewport"] {
  position: relative;
  flex: 1;
  min-height: 0;
}
canvas {
  position: absolute;
  width: 100%;
  height: 100%;
  outline-offset: -3px;
  cursor: grab;
}
canvas[inert] {
  opacity: 0;
}
[part="play"] {
  position: absolute;
  z-index: 1;
  inset: auto 0.5rem 0.5rem auto;
}
[part="captions"] {
  padding: 0.5rem;
  text-align: center;
  overflow-wrap: anywhere;
}
p {
  min-height: 1lh;
  max-height: 3lh;
  margin: 0;
  overflow-y: auto;
}
[part="gloss"] {
  font-weight: 600;
}
form {
  display: flex;
  gap: 0.5rem;
  padding: 0 0.5rem 0.5rem;
}
input {
  flex: 1;
  min-width: 0;
}
input,
button {
  padding: 0.3rem 0.6rem;
  font: inherit;
}
`;
