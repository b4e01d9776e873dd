package kubelet

import (
	"cmp"
	"context"
	"net/netip"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
)

// checkPort reads the rules. To connect would prove nothing: that comes in by loopback, which most firewalls allow.
func (s *Steps) checkPort(ctx context.Context) error {
	installed, _ := facts.Installed(s.Host)
	stated, _ := installed.KubeletSetting("port", "port")
	port, _ := strconv.Atoi(stated)
	port = cmp.Or(port, 10250)
	tool := "iptables"
	first, _, _ := strings.Cut(installed.Config.Kubelet.Flags["--node-ip"], ",")
	if ip, _ := netip.ParseAddr(first); ip.Is6() {
		tool = "ip6tables"
	}
	program := s.Host.FindProgram(tool)
	if program == "" {
		return resource.ErrNotApplicable
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	listing, err := exec.CommandContext(ctx, program, "--wait", "--list-rules").Output()
	if err != nil {
		return resource.Unchecked("%s cannot list its rules: %w", tool, err)
	}
	if rule := closingRule(string(listing), port); rule != "" {
		return fault.New(fault.NodeNotReady,
			"the firewall's `%s` closes kubelet's port %d, so `kubectl logs` and `kubectl exec` fail", rule, port).
			Fix("let the control plane in, as with `%s -I INPUT -p tcp --dport %d -j ACCEPT`, and make that last", tool, port)
	}
	return nil
}

var ruleComment = regexp.MustCompile(` -m comment --comment ("(\\.|[^"\\])*"|\S+)`)

// closingRule returns the rule or policy that keeps every other machine from the port, if there is one.
// A rule that may let some of them in counts as leaving it open.
func closingRule(listing string, port int) string {
	lines := strings.Split(ruleComment.ReplaceAllString(listing, ""), "\n")
	// walk returns "" and false for a chain that decides nothing. The kernel allows no loop.
	var walk func(chain string) (closing string, decided bool)
	walk = func(chain string) (string, bool) {
		for _, line := range lines {
			rule, inChain := strings.CutPrefix(line, "-A "+chain+" ")
			if !inChain {
				continue
			}
			target, some, all := match(strings.Fields(rule), port)
			switch {
			case !some:
			case target == "ACCEPT" || target == "NFQUEUE":
				return "", true
			case target == "RETURN":
				return "", false
			case target == "DROP" || target == "REJECT":
				if all {
					return line, true
				}
			default:
				if closing, decided := walk(target); decided && (all || closing == "") {
					return closing, true
				}
			}
		}
		return "", false
	}
	const policy = "-P INPUT DROP"
	closing, decided := walk("INPUT")
	if !decided && slices.Contains(lines, policy) {
		return policy
	}
	return closing
}

// match says whether a rule applies to some, and to all, new connections from other machines to the port.
func match(words []string, port int) (target string, some, all bool) {
	some, all = true, true
	for i := 0; i+1 < len(words); i++ {
		negated := i > 0 && words[i-1] == "!"
		var holds bool
		switch option, value := words[i], words[i+1]; {
		case option == "-j" || option == "-g":
			return value, some, some && all
		case option == "-m" || !strings.HasPrefix(option, "-"):
			continue
		case option == "-p":
			holds = value == "tcp"
		case option == "-i" && value == "lo":
			holds = false
		case option == "--ctstate" || option == "--state":
			holds = slices.Contains(strings.Split(value, ","), "NEW")
		case option == "--dport" || option == "--dports":
			holds = slices.ContainsFunc(strings.Split(value, ","), func(span string) bool {
				from, to, _ := strings.Cut(span, ":")
				low, _ := strconv.Atoi(from)
				high, _ := strconv.Atoi(cmp.Or(to, from))
				return low <= port && port <= high
			})
		default:
			all = false
			continue
		}
		some = some && holds != negated
	}
	return "", false, false
}
