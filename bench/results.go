package main

import (
	"slices"
	"time"
)

// A goal has at most one member set.
type goal struct {
	Lead  float64 `json:"lead,omitempty"` // the better peer's figure over pier's, at least
	Cost  float64 `json:"cost,omitempty"` // pier's figure over that in a plain folder, at most
	Under float64 `json:"under,omitempty"`
	Over  float64 `json:"over,omitempty"`
}

func lead(times float64) goal { return goal{Lead: times} }

// A cell is one player's samples of one figure. The plain folder counts as an agent.
type cell struct {
	figure string
	player
}

type results struct {
	samples map[cell][]float64
	piers   []row // in the order of their first samples
}

func (r *results) add(c cell, values ...float64) {
	if r.samples == nil {
		r.samples = map[cell][]float64{}
	}
	r.samples[c] = append(r.samples[c], values...)
}

func (t *trial) record(figure string, aim goal, value float64) {
	c := cell{figure, t.player}
	if t.agent == "pier" && t.results.samples[c] == nil {
		t.results.piers = append(t.results.piers, row{Work: t.work.name, Figure: figure, Engine: t.engine, Interface: t.via, Goal: aim})
	}
	t.results.add(c, value)
}

func (t *trial) time(figure string, aim goal, times ...time.Duration) {
	for _, took := range times {
		t.record(figure+", ms", aim, ms(took))
	}
}

func (t *trial) timePlain(figure string, took time.Duration) {
	t.results.add(cell{figure + ", ms", player{"plain", t.engine, t.via}}, ms(took))
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// A row is one figure of pier's, on one engine and through one interface.
type row struct {
	Work      string             `json:"work"`
	Figure    string             `json:"figure"`
	Engine    string             `json:"engine"`
	Interface string             `json:"interface"`
	Medians   map[string]float64 `json:"medians"` // of pier, pi, codex and plain
	Samples   []float64          `json:"samples"` // pier's
	Lead      float64            `json:"lead,omitempty"`
	Cost      float64            `json:"cost,omitempty"`
	Goal      goal               `json:"goal,omitzero"`
	Verdict   string             `json:"verdict,omitempty"` // met or missed, if there is a goal and a figure to judge it by
}

func (r *results) rows() []row {
	rows := slices.Clone(r.piers)
	for i := range rows {
		row := &rows[i]
		row.Medians, row.Samples = map[string]float64{}, r.samples[cell{row.Figure, player{"pier", row.Engine, row.Interface}}]
		for agent, engine := range map[string]string{"pier": row.Engine, "plain": row.Engine, "pi": "", "codex": ""} {
			if samples := r.samples[cell{row.Figure, player{agent, engine, row.Interface}}]; samples != nil {
				row.Medians[agent] = median(samples)
			}
		}
		row.judge()
	}
	return rows
}

func (r *row) judge() {
	pier := r.Medians["pier"]
	for _, name := range []string{"pi", "codex"} {
		if peer := r.Medians[name]; peer > 0 && pier > 0 && (r.Lead == 0 || peer/pier < r.Lead) {
			r.Lead = peer / pier
		}
	}
	if plain := r.Medians["plain"]; plain > 0 {
		r.Cost = pier / plain
	}
	verdict := map[bool]string{true: "met", false: "missed"}
	switch goal := r.Goal; {
	case goal.Lead > 0 && r.Lead > 0:
		r.Verdict = verdict[r.Lead >= goal.Lead]
	case goal.Cost > 0 && r.Cost > 0:
		r.Verdict = verdict[r.Cost <= goal.Cost]
	case goal.Under > 0:
		r.Verdict = verdict[pier < goal.Under]
	case goal.Over > 0:
		r.Verdict = verdict[pier > goal.Over]
	}
}
