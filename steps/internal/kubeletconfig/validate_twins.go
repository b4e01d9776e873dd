package kubeletconfig

import (
	"fmt"
	"reflect"
	"strings"

	kubeletconfig "k8s.io/kubelet/config/v1beta1"
)

// checkTwin warns of a KubeletConfiguration field that the flag of the same name overrides.
func (c *checker) checkTwin(name, value string) {
	joined := strings.ReplaceAll(name, "-", "")
	twin, found := reflect.TypeFor[kubeletconfig.KubeletConfiguration]().FieldByNameFunc(func(candidate string) bool {
		return strings.EqualFold(candidate, joined)
	})
	if !found || value == "" {
		return
	}
	key, _, _ := strings.Cut(twin.Tag.Get("json"), ",")
	switch stated := c.fields[key].(type) {
	case string, bool, int64:
		if fmt.Sprint(stated) != value {
			c.warnf(configField.Child(key), "has no effect, because --%s wins: keep one", name)
		}
	}
}
