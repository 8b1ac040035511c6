import { getElement } from "./dom.js";

/**
 * Displays the view that the URL fragment names, and returns a getter for the active view.
 * Each of `views` has the hooks `onEnter`, `onLeave` and `onHandChange`.
 */
export function bindTabs(views) {
  const viewNames = Object.keys(views);
  let activeName = null;

  function activateView(name) {
    if (name === activeName) return;
    views[activeName]?.onLeave();
    document.body.dataset.view = activeName = name;
    for (const viewName of viewNames) {
      const isActive = viewName === name;
      getElement(`${viewName}-tab`).setAttribute("aria-selected", isActive);
      getElement(`${viewName}-tab`).tabIndex = isActive ? 0 : -1;
      getElement(`${viewName}-view`).hidden = !isActive;
    }
    views[name].onEnter();
  }

  function selectTab(name) {
    history.replaceState(null, "", `#${name}`);
    activateView(name);
    getElement(`${name}-tab`).focus();
  }

  viewNames.forEach((name, index) => {
    const tab = getElement(`${name}-tab`);
    const indicesByKey = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 };
    tab.addEventListener("click", () => selectTab(name));
    tab.addEventListener("keydown", (event) => {
      if (indicesByKey[event.key] === undefined) return;
      event.preventDefault();
      selectTab(viewNames.at(indicesByKey[event.key] % viewNames.length));
    });
  });

  const syncWithFragment = () =>
    activateView(viewNames.find((name) => `#${name}` === location.hash) ?? viewNames[0]);
  addEventListener("hashchange", syncWithFragment);
  syncWithFragment();
  return () => views[activeName];
}
