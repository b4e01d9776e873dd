package config

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Rollout paces a change across the daemons of a pool.
type Rollout struct {
	Pool           string   `json:"pool,omitempty" jsonschema:"The name that the pool's nodes share. Required."`
	MaxUnavailable int      `json:"maxUnavailable,omitempty" jsonschema:"How many nodes may be changing at once. Default: 1."`
	Soak           Duration `json:"soak,omitempty" jsonschema:"How long a changed node's checks must hold before the next node starts. Default: 1m."`
	Drain          bool     `json:"drain,omitempty" jsonschema:"Drain each node before its change."`
}

// WithDefaults fills in what the config leaves out.
func (r Rollout) WithDefaults() Rollout {
	r.MaxUnavailable, r.Soak = cmp.Or(r.MaxUnavailable, 1), cmp.Or(r.Soak, Duration(time.Minute))
	return r
}

// IsPoolName reports whether the text can be part of a Lease's name.
func IsPoolName(text string) bool { return len(validation.IsDNS1123Label(text)) == 0 }

func (r *Rollout) validate(at checker) {
	if r.Pool == "" {
		at.field("pool").fail("is required")
	} else if !IsPoolName(r.Pool) {
		at.field("pool").fail("must be at most 63 lower-case letters, digits and -, with a letter or digit at each end")
	}
	// Someone who writes 0 means "none", and must not get the default.
	stated := func(name string) bool { _, exact := at.config.origin.nearest(at.path.Child(name)); return exact }
	at.field("maxUnavailable").require(r.MaxUnavailable > 0 || r.MaxUnavailable == 0 && !stated("maxUnavailable"),
		"must be at least 1; `agent pool pause` holds a pool")
	at.field("soak").require(r.Soak > 0 || !stated("soak"), "must be more than 0, such as 1s")
}
