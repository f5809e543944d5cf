for (const button of document.querySelectorAll(".replay button")) {
  button.hidden = !navigator.clipboard;
  button.setAttribute("aria-live", "polite");
  button.addEventListener("click", async () => {
    const command = button.previousElementSibling;
    getSelection().selectAllChildren(command);
    button.textContent = await navigator.clipboard.writeText(command.textContent)
      .then(() => "Copied", () => "Selected");
  });
  button.addEventListener("blur", () => { button.textContent = "Copy"; });
}
