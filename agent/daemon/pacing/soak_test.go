package pacing

import (
	"errors"
	"testing"
	"time"
)

func TestSoakClock(t *testing.T) {
	// Each letter is a look, five seconds after the last: good, bad or unseen. The soak must be over at the last alone.
	for name, test := range map[string]struct {
		looks   string
		excused time.Duration
	}{
		"checks that hold":                           {looks: "ggggg"},
		"a failure that lasts":                       {looks: "ggbbbb"},
		"a blip starts it over":                      {looks: "gggbggggg"},
		"a second blip":                              {looks: "gbggb"},
		"time without the API server does not count": {looks: "ggguuuuuuuuggggg"},
		"nor does it hide a failure":                 {looks: "gbubb"},
		"a node that is booting":                     {looks: "bbbbbbggggg", excused: time.Minute},
		"one that never comes up":                    {looks: "bbbbbbbb", excused: 20 * time.Second},
		"one that came up, and failed":               {looks: "bgbbbb", excused: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			start := time.Now()
			clock := soakClock{length: 20 * time.Second, excusedUntil: start.Add(test.excused)}
			for i, look := range test.looks {
				outcome := map[rune]error{'b': errors.New("bad"), 'u': errUnseen}[look]
				if over := clock.note(start.Add(time.Duration(i)*5*time.Second), outcome); over != (i == len(test.looks)-1) {
					t.Fatalf("after %s, over = %t", test.looks[:i+1], over)
				}
			}
		})
	}
}
