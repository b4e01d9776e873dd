package kubelet

import "testing"

func TestClosingRule(t *testing.T) {
	const (
		drop  = "-P INPUT DROP"
		usual = "\n-A INPUT -i lo -j ACCEPT\n-A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT" +
			"\n-A INPUT -p tcp -m tcp --dport 22 -j ACCEPT\n-A INPUT -p udp -j ACCEPT\n"
		reject = "-A INPUT -j REJECT --reject-with icmp-host-prohibited"
		byPort = "-A own -p tcp -m tcp --dport 10250 -j DROP"
	)
	for listing, want := range map[string]string{
		"-P INPUT ACCEPT\n-P FORWARD DROP": "",
		drop:                               drop,
		drop + usual:                       drop,
		"-P INPUT ACCEPT" + usual + reject: reject,
		"-A INPUT -j own\n" + byPort:       byPort,

		drop + usual + "-A INPUT -s 192.0.2.0/24 -j ACCEPT":                                  "",
		drop + usual + "-A INPUT -p tcp -m multiport --dports 80,10000:11000 -j ACCEPT":      "",
		drop + usual + "-A INPUT -p tcp -m tcp ! --dport 10250 -j ACCEPT":                    drop,
		drop + usual + "-A INPUT -j own\n-A own -p tcp -m tcp --dport 10250 -j ACCEPT":       "",
		drop + usual + `-A INPUT -m comment --comment "no -j ACCEPT here" -j LOG`:            drop,
		"-A INPUT -s 192.0.2.9/32 -j own\n" + byPort:                                         "",
		"-A INPUT -j own\n-A own -s 192.0.2.1/32 -j RETURN\n" + byPort:                       "",
		"-A INPUT ! -s 127.0.0.0/8 -d 127.0.0.0/8 -m conntrack ! --ctstate DNAT -j DROP":     "",
		"-A INPUT -m conntrack --ctstate INVALID -j DROP\n-A INPUT -m mark --mark 1 -j DROP": "",
	} {
		if got := closingRule(listing, 10250); got != want {
			t.Errorf("got %q, want %q for\n%s", got, want, listing)
		}
	}
}
