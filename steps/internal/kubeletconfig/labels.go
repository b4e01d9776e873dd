package kubeletconfig

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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
	if err := checkKeyAndValue(key, value); err != nil || MaySetLabel(key) {
		return err
	}
	domain, name, _ := strings.Cut(key, "/")
	allowed := "node.kubernetes.io/" + name + "=" + value
	if domain == "node-role.kubernetes.io" {
		allowed = "node.kubernetes.io/role=" + name
	}
	return fmt.Errorf("kubelet may not set the reserved label %s: "+
		"use %s, or add the label with kubectl once the node has joined", key, allowed)
}

var notInLabel = regexp.MustCompile(`[^\w.-]`)

// labelValue makes a valid label value of text that the user did not choose as one.
func labelValue(text string) string {
	text = strings.TrimLeft(notInLabel.ReplaceAllString(text, "-"), "-_.")
	return strings.TrimRight(text[:min(len(text), validation.LabelValueMaxLength)], "-_.")
}

var taintEffects = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}

// parseTaint returns a taint in its shortest spelling, and its slot: the API server allows a node
// one taint for each key and effect.
func parseTaint(text string) (taint, slot string, err error) {
	pair, effect, hasEffect := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	switch invalid := checkKeyAndValue(key, value); {
	case !hasEffect:
		err = fmt.Errorf("taint %q has no effect: write key=value:Effect or key:Effect, such as %s:NoSchedule", text, text)
	case !slices.Contains(taintEffects, effect):
		advice := didYouMean(effect, taintEffects, ": use NoSchedule, PreferNoSchedule or NoExecute")
		err = fmt.Errorf("taint %q has the unknown effect %q%s", text, effect, advice)
	case invalid != nil:
		err = fmt.Errorf("taint %w", invalid)
	}
	return spellTaint(key, value, effect), spellTaint(key, "", effect), err
}

func spellTaint(key, value, effect string) string {
	return (&corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}).ToString()
}

// taints returns registerWithTaints as the flag would spell each.
func (d document) taints() (texts []string) {
	items, _ := d[fieldTaints].([]any)
	for _, item := range items {
		var taint document
		taint, _ = item.(map[string]any)
		texts = append(texts, spellTaint(taint.text("key"), taint.text("value"), taint.text("effect")))
	}
	return texts
}
