// Show only the chosen provider's settings.
document.addEventListener("DOMContentLoaded", () => {
  const provider = document.getElementById("id_provider");
  if (!provider) return;
  const show = () => {
    for (const fieldset of document.querySelectorAll("fieldset.belfry-provider")) {
      fieldset.hidden = !fieldset.classList.contains(`provider-${provider.value}`);
    }
  };
  provider.addEventListener("change", show);
  show();
});
