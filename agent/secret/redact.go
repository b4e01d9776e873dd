package secret

import (
	"slices"
	"strings"
	"sync"
)

// headSize is the length of the shortest text that is ever hidden, such as "A=b".
const headSize = 3

// index holds the texts to hide. To add one costs only its own length, and to search costs a look-up for each
// byte, however many it holds. A strings.Replacer would be rebuilt for each secret, and misses overlaps.
type index struct {
	mu      sync.RWMutex
	secrets map[string]bool
	hidden  map[string]bool
	// lengths has, in rising order, the lengths of the hidden texts that begin with each head.
	lengths map[string][]int
}

func newIndex() *index {
	return &index{secrets: map[string]bool{}, hidden: map[string]bool{}, lengths: map[string][]int{}}
}

var known = newIndex()

// Redact hides every secret that this process has seen. It guards text that other programs wrote,
// such as kubelet's log or a server's error, where the type cannot.
func Redact(text string) string { return known.redact(text) }

// Hider returns a Redact that also hides the given secrets, and does not remember them.
func Hider(secrets ...string) func(text string) string {
	more := newIndex()
	for _, secret := range secrets {
		more.remember(secret)
	}
	return func(text string) string { return Redact(more.redact(text)) }
}

func (x *index) remember(secret string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.secrets[secret] {
		return
	}
	x.secrets[secret] = true
	for _, text := range revealing(secret) {
		x.hidden[text] = true
		head := text[:headSize]
		if at, found := slices.BinarySearch(x.lengths[head], len(text)); !found {
			x.lengths[head] = slices.Insert(x.lengths[head], at, len(text))
		}
	}
}

// redact gives secrets that overlap one mask, so that no end of either shows.
func (x *index) redact(text string) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var shown strings.Builder
	done := 0
	for i := 0; i+headSize <= len(text); i++ {
		for _, length := range slices.Backward(x.lengths[text[i:i+headSize]]) {
			end := i + length
			if end <= done || end > len(text) || !x.hidden[text[i:end]] {
				continue
			}
			if i >= done {
				shown.WriteString(text[done:i] + Mask)
			}
			done = end
		}
	}
	return shown.String() + text[done:]
}
