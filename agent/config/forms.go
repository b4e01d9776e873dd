package config

import (
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"
)

// forms are what a field's form tag may ask for. One more, pem, is for a Value.
var forms = map[string]struct {
	fits      func(text string) bool
	complaint string
}{
	"absolute":  {IsAbsolute, "must be an absolute path"},
	"belowRoot": {matching(`^/[/.]*[^/.]`), "must be an absolute path below /"},
	"fileMode": {matching(`^(0|0o)?[1-7][0-7]{2}$`),
		"must be three octal digits that give the owner access, such as 0644"},
	"size":    {matching(`^[1-9][0-9]*[KMGT]$`), "must be a whole number with K, M, G or T, such as 500M"},
	"apiDate": {matching(`^[0-9]{4}-[0-9]{2}-[0-9]{2}(-preview)?$`), "must be a date such as 2017-10-01"},

	"user":         {isAccount, "must be a user's name, such as azureuser"},
	"owner":        {isAccount, "must be a user's name, with no group"},
	"service":      {matching(`^\w[\w:.@\\-]*$`), "must be a service's name, such as containerd"},
	"plainService": {matching(`^[A-Za-z0-9][A-Za-z0-9:_.@-]*$`), "must be a service's name"},
	"member":       {isMemberName, "must be letters, digits, - and ."},

	"ip":        {isIP, "must be an IP address"},
	"cidr":      {isCIDR, "must be a range such as 10.0.0.0/16"},
	"authority": {isAuthority, "must be host or host:port, with no scheme, path or wildcard"},
	"hostPort":  {isHostPort, "must be host:port with no scheme, such as 192.0.2.1:6443 or [2001:db8::1]:6443"},
	"origin":    {isOrigin, "must be http://host[:port] or https://host[:port], with no path"},
	"apiServer": {isHTTPS, "must be an https URL, such as https://192.0.2.1:6443"},
	"etcd":      {isHTTPS, "must be an https URL, such as https://192.0.2.1:2379"},
	"proxy": {isProxy,
		"must be a URL such as http://proxy.example.com:3128, with any user and password percent-encoded"},

	"pin": {matching(`^(?i:sha256):[0-9a-fA-F]{64}$`), "must be sha256: and 64 hex digits"},
	"token": {bootstraputil.IsValidBootstrapToken,
		"is not a bootstrap token, which is 6 lower-case letters or digits, a dot, and 16 more"},
}

var isAccount = matching(`^[A-Za-z0-9_][A-Za-z0-9_.@-]*\$?$`)

func isMemberName(text string) bool {
	return len(validation.IsDNS1123Subdomain(strings.ToLower(text))) == 0
}

func matching(pattern string) func(string) bool { return regexp.MustCompile(pattern).MatchString }

// form holds a field that is set to its form tag: text, each item of a list, or a Value that is given in place.
func (c checker) form(s setting) {
	form := forms[s.form]
	switch v := s.Interface().(type) {
	case string:
		c.require(v == "" || form.fits(v), "%s", form.complaint)
	case []string:
		for i, item := range v {
			c.field(strconv.Itoa(i)).require(form.fits(item), "%s", form.complaint)
		}
	case Value:
		if s.form == "pem" {
			c.pem(v)
		} else {
			c.require(!v.IsInline() || form.fits(v.text()), "%s", form.complaint)
		}
	}
}
