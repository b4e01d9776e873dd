package kubeletconfig

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	kubeletapis "k8s.io/kubelet/pkg/apis"
)

const nameRule = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"

func checkKeyAndValue(key, value string) error {
	if len(validation.IsQualifiedName(key)) > 0 {
		return fmt.Errorf("key %q is not valid: use %s, after an optional lower-case domain and '/'", key, nameRule)
	}
	if len(validation.IsValidLabelValue(value)) > 0 {
		return fmt.Errorf("value %q of %s is not valid: use %s", value, key, nameRule)
	}
	return nil
}

// MaySetLabel reports whether kubelet may give its own node the label.
func MaySetLabel(key string) bool {
	domain, _, qualified := strings.Cut("."+key, "/")
	reserved := qualified && (strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io"))
	return !reserved || kubeletapis.IsKubeletLabel(key)
}

// checkLabel applies the rules of the API server, and those of kubelet for its own node.
func checkLabel(key, value string) error {
	if err := checkKeyAndValue(key, value); err != nil {
		return err
	}
	if MaySetLabel(key) {
		return nil
	}
	domain, name, _ := strings.Cut(key, "/")
	allowed := "node.kubernetes.io/" + name + "=" + value
	if domain == "node-role.kubernetes.io" {
		allowed = "node.kubernetes.io/role=" + name
	}
	return fmt.Errorf("kubelet may not set the reserved label %s: "+
		"use %s, or add the label with kubectl once the node has joined", key, allowed)
}

// parseLabels reads the value of --node-labels. It returns what it could read, even with an error.
func parseLabels(value string) (map[string]string, error) {
	labels := map[string]string{}
	var err error
	for _, item := range splitList(value) {
		key, value, ok := strings.Cut(item, "=")
		if !ok {
			err = fmt.Errorf("label %q has no '=': write key=value, or key= for an empty value", item)
			continue
		}
		labels[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return labels, err
}

func joinPairs[V any](pairs map[string]V) string {
	items := make([]string, 0, len(pairs))
	for _, key := range sortedKeys(pairs) {
		items = append(items, fmt.Sprintf("%s=%v", key, pairs[key]))
	}
	return strings.Join(items, ",")
}

// labelValue makes a valid label value of text that the user did not choose as one.
func labelValue(text string) string {
	const punctuation = "-_."
	text = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune(punctuation, r) {
			return r
		}
		return '-'
	}, text)
	text = strings.TrimLeft(text, punctuation)
	return strings.TrimRight(text[:min(len(text), validation.LabelValueMaxLength)], punctuation)
}

type taint struct {
	key, value, effect string
}

var taintEffects = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}

func parseTaint(text string) (taint, error) {
	pair, effect, ok := strings.Cut(text, ":")
	if !ok {
		return taint{}, fmt.Errorf("taint %q has no effect: write key=value:Effect or key:Effect, such as %s:NoSchedule",
			text, text)
	}
	if !slices.Contains(taintEffects, effect) {
		advice := didYouMean(effect, taintEffects, ": use NoSchedule, PreferNoSchedule or NoExecute")
		return taint{}, fmt.Errorf("taint %q has the unknown effect %q%s", text, effect, advice)
	}
	key, value, _ := strings.Cut(pair, "=")
	if err := checkKeyAndValue(key, value); err != nil {
		return taint{}, fmt.Errorf("taint %w", err)
	}
	return taint{key: key, value: value, effect: effect}, nil
}

func (t taint) String() string {
	if t.value == "" {
		return t.key + ":" + t.effect
	}
	return t.key + "=" + t.value + ":" + t.effect
}

// slot is what the API server allows a node only one taint for.
func (t taint) slot() string { return t.key + ":" + t.effect }

// mergeTaints returns the value of --register-with-taints. Of two taints for a slot the later wins.
func mergeTaints(lists ...[]string) (string, error) {
	bySlot := map[string]string{}
	var errs []error
	for _, text := range slices.Concat(lists...) {
		parsed, err := parseTaint(text)
		errs = append(errs, err)
		bySlot[parsed.slot()] = parsed.String()
	}
	return strings.Join(slices.Sorted(maps.Values(bySlot)), ","), errors.Join(errs...)
}

// taints returns registerWithTaints as the flag would spell each.
func (d document) taints() []string {
	items, _ := d[fieldTaints].([]any)
	texts := make([]string, len(items))
	for i, item := range items {
		fields, _ := item.(map[string]any)
		var t taint
		t.key, _ = document(fields).text("key")
		t.value, _ = document(fields).text("value")
		t.effect, _ = document(fields).text("effect")
		texts[i] = t.String()
	}
	return texts
}
