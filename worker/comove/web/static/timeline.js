// A group's timeline of families, clusters and alerts.

/** `opened` is the view of the family that is open, if one is. */
function timeline(view, place, opened, source) {
  const { group, first, last, until } = view;
  const share = (ts) => Math.min(1, Math.max(0, (ts - first) / (until - first)));
  const bar = (tag, from, to, opacity) =>
    el(tag, { x: 1000 * share(from), width: Math.max(2, 1000 * (share(to) - share(from))), height: 1, opacity });
  const row = (tag, to, attributes, label, facts, bars) => {
    const current = place.kind === to.kind && place.id === to.id ? "true" : null;
    const strip = el("svg", { viewBox: "0 0 1000 1", preserveAspectRatio: "none", "aria-hidden": true }, bars);
    return el(
      tag,
      { href: href({ group, ...to }), "aria-current": current, ...attributes },
      el("div", null, el("span.cut", null, label), facts),
      strip,
    );
  };
  const track = () => bar("rect.life", first, until);

  const clusterRow = (c) => {
    const facts = [
      c.growing && source.isLive && el("span.tag.good", null, "now"),
      el("small", null, `${count(c.size, "stream")} · ${count(c.ticks, "tick")}`),
    ];
    return row("a.row.cluster", { family: opened.id, kind: "cluster", id: c.id }, {}, streamList(c), facts, [
      track(),
      bar("rect", c.start, c.end + until - last),
    ]);
  };
  const familyRow = (family) => {
    const isLoose = family.id === NO_FAMILY,
      isOpen = opened?.id === family.id;
    const most = Math.max(...family.spans.map(([, , size]) => size));
    const bars = family.spans.map(([from, to, size]) => bar("rect", from, to, 0.25 + (0.75 * size) / most));
    const facts = el(
      "small",
      null,
      !isLoose && `${count(family.size, "stream")} · `,
      count(family.cluster_count, "cluster"),
    );
    const label = isLoose ? "Clusters in no family" : streamList(family);
    const hidden = isOpen ? opened.cluster_count - opened.clusters.length : 0;
    return [
      row("a.row.family", { kind: "family", id: family.id }, { "aria-expanded": isOpen }, label, facts, [
        bar("rect.life", family.since ?? first, family.until ?? until),
        bars,
      ]),
      isOpen &&
        el(
          "div.clusters",
          { "data-family": family.id },
          opened.clusters.map(clusterRow),
          hidden > 0 && el("p", null, `and ${whole(hidden)} weaker or nearly the same`),
        ),
    ];
  };
  const alertRow = (alert) => {
    const facts = [alert.until == null && el("span.tag.alarm", null, "firing"), el("small", null, alert.kind)];
    return row("a.row.alert", { kind: "alert", id: alert.id }, {}, named(alert.stream), facts, [
      track(),
      bar("rect", alert.since, alert.until ?? until),
    ]);
  };
  const axis = () => {
    const shown = marks(first, last, 6).filter(([ts]) => share(ts) < 0.89);
    return el(
      "div.axis",
      null,
      shown.map(([ts, text]) => el("small", { style: { left: `${100 * share(ts)}%` } }, text)),
    );
  };
  const firstOf = (shown, total) =>
    total > shown && el("p", null, `These are the first ${shown} of ${whole(total)}. Search finds any stream.`);

  const ranked = view.families.filter((family) => family.id !== NO_FAMILY);
  const firing = view.alerts.filter((alert) => alert.until == null).length;
  const families =
    view.rules &&
    el(
      "div",
      null,
      el("h2", null, "Families, strongest first"),
      el(
        "p.note",
        null,
        view.families.length
          ? "Blue is when members moved together; deeper, when more of them did."
          : "No cluster so far. comove tune finds settings that suit the data.",
      ),
      view.families.length > 0 && axis(),
      view.families.map(familyRow),
      firstOf(ranked.length, view.family_count),
      view.dropped > 0 && el("p", null, `Left out as too weak: ${count(view.dropped, "cluster")}.`),
    );
  const alerts = el(
    "div",
    null,
    el("h2", null, "Alerts: streams that left their peers"),
    view.alerts.length ? [axis(), view.alerts.map(alertRow)] : el("p.note", null, source.noAlerts),
    firstOf(view.alerts.length, view.alert_count),
  );
  const figure = (tag, to, n, ...nouns) =>
    el(tag, { href: to }, el("b", null, whole(n)), count(n, ...nouns).replace(/^\S+/, ""));
  const worst = view.alerts[0] && href({ group, kind: "alert", id: view.alerts[0].id });
  const figures = [
    figure("span", null, view.streams, "stream"),
    view.rules && [
      figure("span", null, view.family_count, "family", "families"),
      figure("span", null, view.cluster_count, "cluster"),
    ],
    worst && figure(firing ? "a.alarm" : "a", worst, view.alert_count, "alert"),
  ];
  return [
    el("h1.figures", null, figures),
    el("p", null, `${count(view.ticks, "tick")}, ${period(first, last)} UTC`),
    view.rules && el("p.note", null, clusterMeans(view.rules)),
    families,
    alerts,
  ];
}
