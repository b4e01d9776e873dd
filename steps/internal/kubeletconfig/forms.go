package kubeletconfig

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"
	netutils "k8s.io/utils/net"
)

// A form says what is wrong with a value, which is spelt as in a flag.
type form func(text string) error

// must returns nil if the text is what it must be.
func must(ok bool, text, be string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%.80q is not %s", text, be)
}

func boolean(text string) error { return must(isTrue(text) || isFalse(text), text, "true or false") }

func whole(least, most int64) form {
	return func(text string) error {
		n, err := strconv.ParseInt(text, 0, 64)
		be := fmt.Sprintf("a whole number from %d to %d", least, most)
		if most >= math.MaxInt32 && n <= most {
			be = fmt.Sprintf("a whole number of %d or more", least)
		}
		if least <= math.MinInt32 && err != nil {
			be = "a whole number"
		}
		return must(err == nil && least <= n && n <= most, text, be)
	}
}

func fraction(text string) error {
	n, err := strconv.ParseFloat(text, 64)
	return must(err == nil && n > 0 && n <= 1, text, "a number above 0, up to 1")
}

func duration(text string) error {
	_, err := time.ParseDuration(text)
	return must(err == nil, text, "a duration with a unit, such as 90s or 5m")
}

// lasting takes a most of zero for no limit.
func lasting(least, most time.Duration) form {
	return func(text string) error {
		d := durationOf(text)
		return cmp.Or(duration(text), must(d >= least, text, least.String()+" or longer"),
			must(most == 0 || d <= most, text, most.String()+" or shorter"))
	}
}

func gracePeriod(text string) error {
	d := durationOf(text)
	return cmp.Or(duration(text), must(d == 0 || d >= time.Second, text, "0s, or 1s or more"))
}

func quantity(text string) error {
	_, err := resource.ParseQuantity(text)
	return must(err == nil, text, "a quantity, such as 512Mi, 1G or 100m")
}

func amount(text string) error {
	q := quantityOf(text)
	return cmp.Or(quantity(text), must(q.Sign() >= 0, text, "zero or more"))
}

func threshold(text string) error {
	if number, isShare := strings.CutSuffix(text, "%"); isShare {
		n, err := strconv.ParseFloat(number, 32)
		return must(err == nil && n >= 0 && n <= 100, text, "from 0% to 100%")
	}
	q := quantityOf(text)
	return cmp.Or(quantity(text), must(q.Sign() > 0, text, "above zero; 0% switches a threshold off"))
}

func reclaim(text string) error {
	if number, isShare := strings.CutSuffix(text, "%"); isShare {
		n, err := strconv.ParseFloat(number, 32)
		return must(err == nil && n > 0, text, "above 0%")
	}
	return amount(text)
}

func address(text string) error {
	return must(netutils.ParseIPSloppy(strings.TrimSpace(text)) != nil, text, "an IP address")
}

func cpuList(text string) error {
	_, err := cpuset.Parse(text)
	return must(err == nil, text, "a list of CPUs, such as 0-1,4")
}

func matching(pattern, be string) form {
	return func(text string) error { return must(regexp.MustCompile(pattern).MatchString(text), text, be) }
}

// oneOf takes the choices separated by white space.
func oneOf(choices string) form {
	return func(text string) error {
		known := strings.Fields(choices)
		if slices.Contains(known, text) {
			return nil
		}
		return fmt.Errorf("%.80q is unknown%s", text, didYouMean(text, known, ": use one of "+strings.Join(known, ", ")))
	}
}

func cipherSuite(text string) error {
	// Kubelet still takes the older names of these two.
	names := "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305 TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305"
	for _, suite := range append(tls.CipherSuites(), tls.InsecureCipherSuites()...) {
		names += " " + suite.Name
	}
	return oneOf(names)(text)
}

func numaReservations(text string) error {
	for item := range strings.SplitSeq(text, ";") {
		node, limits, found := strings.Cut(item, ":")
		if err := cmp.Or(must(found, item, "a reservation such as 0:memory=1Gi"), whole(0, math.MaxInt32)(node),
			mapOf("=", matching(`^(memory$|hugepages-)`, "memory or hugepages-SIZE"), amount)(limits)); err != nil {
			return err
		}
	}
	return nil
}

func orEmpty(check form) form {
	return func(text string) error {
		if text == "" {
			return nil
		}
		return check(text)
	}
}

func listOf(check form) form {
	return func(text string) (err error) {
		for _, item := range splitList(text) {
			err = cmp.Or(err, check(item))
		}
		return err
	}
}

func mapOf(separator string, checkKey, checkValue form) form {
	return listOf(func(item string) error {
		key, value, found := strings.Cut(item, separator)
		if !found {
			return must(false, item, "of the form NAME"+separator+"VALUE")
		}
		return cmp.Or(checkKey(strings.TrimSpace(key)), checkValue(strings.TrimSpace(value)))
	})
}

// durationOf, quantityOf and numberOf give zero for text that is none.
func durationOf(text string) time.Duration {
	d, _ := time.ParseDuration(text)
	return d
}

func quantityOf(text string) resource.Quantity {
	q, _ := resource.ParseQuantity(text)
	return q
}

func numberOf(text string) int64 {
	n, _ := strconv.ParseInt(text, 0, 64)
	return n
}
