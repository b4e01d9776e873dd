package config

// Rollout paces a change across the daemons of a pool.
type Rollout struct {
	Pool           string   `json:"pool,omitempty" jsonschema:"The name that the pool's nodes share."`
	MaxUnavailable int      `json:"maxUnavailable,omitempty" jsonschema:"How many nodes may be changing at once. Default: 1."`
	Soak           Duration `json:"soak,omitempty" jsonschema:"How long a changed node's checks must hold before the next node starts. Default: 1m."`
	Drain          bool     `json:"drain,omitempty" jsonschema:"Drain each node before its change."`
}
