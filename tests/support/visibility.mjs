/** What happens to a tab that its user has turned away from. */

/** Puts another tab in front of a page of a `canHide` browser. Gives a function that shows the page again. */
export async function hide(page) {
  const cover = await page.context().newPage();
  await cover.bringToFront();
  await page.waitForFunction(() => document.visibilityState === "hidden", null, { polling: 100 });
  return async () => {
    await page.bringToFront();
    await cover.close();
  };
}

/** Hides and freezes a page of a `canHide` browser, as a phone would. Gives a function that wakes it. */
export async function freeze(page) {
  const show = await hide(page);
  const session = await page.context().newCDPSession(page);
  await session.send("Page.setWebLifecycleState", { state: "frozen" });
  return async () => {
    await session.send("Page.setWebLifecycleState", { state: "active" });
    await show();
  };
}
