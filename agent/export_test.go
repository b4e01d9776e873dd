package agent

import "time"

// In the model, a service dies at once or never, and a step that waits does so for ever.
func init() { SettleTime, StuckAfter = 10*time.Millisecond, 50*time.Millisecond }
