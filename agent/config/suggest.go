package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns the known word that word is most likely a slip for, or "".
func Suggest(word string, known []string) string {
	typed := strings.ToLower(strings.TrimLeft(word, "-"))
	limit := 1
	switch {
	case len(typed) >= 16:
		limit = 3
	case len(typed) >= 4:
		limit = 2
	}
	best, bestDistance := "", limit+1
	for _, candidate := range known {
		meant := strings.ToLower(strings.TrimLeft(candidate, "-"))
		if max(len(meant)-len(typed), len(typed)-len(meant)) > limit {
			continue
		}
		distance := levenshtein.ComputeDistance(typed, meant)
		// The order of known must not matter: it often comes from a map.
		if distance < len(meant) && (distance < bestDistance || distance == bestDistance && candidate < best) {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// DidYouMean ends a message with the near match, if there is one.
func DidYouMean(word string, known []string) string {
	if match := Suggest(word, known); match != "" {
		return fmt.Sprintf("; did you mean %s?", match)
	}
	return ""
}

// RequireOneOf returns an error that lists the choices, unless text is one of them.
func RequireOneOf(text string, choices []string) error {
	if slices.Contains(choices, text) {
		return nil
	}
	return fmt.Errorf("must be one of %s%s", strings.Join(choices, ", "), DidYouMean(text, choices))
}
