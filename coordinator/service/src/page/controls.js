// What a live dashboard adds to a run's page: its plan, and the buttons that approve and cancel it.

class Controls {
  constructor(id) {
    this.id = id;
    this.approve = element("button", { id: "approve", hidden: true }, "Approve this plan");
    this.approve.onclick = () => this.press(this.approve, "approve", { round: this.plan.round });
    this.cancel = element("button", { id: "cancel", hidden: true });
    this.cancel.onclick = () => this.press(this.cancel, "cancel", {});
    this.refusal = element("span", { id: "refusal", role: "alert" });
    this.text = element("pre", {});
    this.remark = paragraph();
    this.details = element("details", { id: "plan", hidden: true }, element("summary", {}, "Plan"), this.text, this.remark);
    this.root = element("div", {}, this.details, element("div", { className: "tools" }, this.approve, this.cancel, this.refusal));
  }

  async update({ run, caller }) {
    const awaits = run.status === "awaiting-approval" && !run.cancelled_by;
    if ((run.round != null || awaits) && (!this.plan || this.plan.round < run.round)) {
      this.plan = await ask(`runs/${this.id}/plan`);
      if (this.plan) this.showPlan(awaits || run.kind.endsWith("plan"));
    }
    const isShown = this.plan && this.plan.round === (run.round ?? this.plan.round);
    this.approve.hidden = !(caller.may_approve && awaits && isShown);
    this.cancel.hidden = !caller.may_approve || run.ended != null;
    this.cancel.textContent = run.cancelled_by ? "Cancel again, by force" : "Cancel the run";
  }

  showPlan(open) {
    const { text, is_cut: isCut, has_values: hasValues } = this.plan;
    this.text.textContent = text || "No object changes.";
    this.remark.textContent = [
      isCut && "This is only the beginning of the plan.",
      !hasValues && "Its values need an approver's or a submitter's token.",
    ].filter(Boolean).join(" ");
    Object.assign(this.details, { hidden: false, open });
  }

  async press(button, action, body) {
    button.disabled = true;
    this.refusal.textContent = "";
    await ask(`runs/${this.id}/${action}`, body).catch((error) => (this.refusal.textContent = error.message));
    // A double click must not count as a second, harder cancel.
    setTimeout(() => (button.disabled = false), 2 * REFRESH_MS);
  }
}
