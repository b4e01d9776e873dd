package discovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/secret"
)

const (
	pluginTimeout = time.Minute
	// The two versions of the protocol have the same fields.
	pluginV1, pluginV1beta1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
	// pluginExtension is the part of a kubeconfig's cluster that is for its plugin.
	pluginExtension = "client.authentication.k8s.io/exec"
)

func checkPlugin(plugin *api.ExecConfig) error {
	switch {
	case plugin.Command == "":
		return errors.New("its credential plugin has no command")
	case plugin.APIVersion != pluginV1 && plugin.APIVersion != pluginV1beta1:
		return fmt.Errorf("its credential plugin needs the apiVersion %s or %s", pluginV1, pluginV1beta1)
	case plugin.InteractiveMode == api.AlwaysExecInteractiveMode:
		return errors.New("its credential plugin has interactiveMode Always, and kubelet has no terminal")
	}
	return nil
}

// RunPlugin returns the credentials with the token or certificate that their plugin, if any, gives now.
// client-go would run it with no deadline, and pass what it prints to the log unmasked.
func (c Credentials) RunPlugin(ctx context.Context, cluster Cluster) (Credentials, error) {
	if c.Plugin == nil {
		return c, nil
	}
	failure := func(format string, args ...any) error {
		return fault.New(fault.Discovery, "the credential plugin %s %w", c.Plugin.Command, fmt.Errorf(format, args...)).
			Fix("run it by hand as root, and correct it or the discovery file's exec section")
	}
	ctx, cancel := context.WithTimeout(ctx, pluginTimeout)
	defer cancel()
	program := exec.CommandContext(ctx, c.Plugin.Command, c.Plugin.Args...)
	program.Env, program.WaitDelay = c.pluginEnvironment(cluster), 250*time.Millisecond
	output, err := program.Output()
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
	case ctx.Err() != nil:
		return c, kubeapi.Transient(failure("gave no answer in time"))
	case exited:
		// What it asks may not be up yet, so early in a boot.
		said := strings.TrimSpace(secret.Redact(string(exit.Stderr)))
		said = strings.TrimSpace(said[strings.LastIndex(said, "\n")+1:])
		return c, kubeapi.Transient(failure("ended with %s: %.300q", exit.String(), said))
	default:
		return c, failure("cannot start: %w", err)
	}
	var answer authentication.ExecCredential
	if json.Unmarshal(output, &answer) != nil || answer.APIVersion != c.Plugin.APIVersion || answer.Status == nil {
		return c, failure("printed no ExecCredential of %s", c.Plugin.APIVersion)
	}
	given := answer.Status
	c.Token, c.Cert, c.Key = secret.New(given.Token), []byte(given.ClientCertificateData), secret.New(given.ClientKeyData)
	if c.Token.IsEmpty() && (len(c.Cert) == 0 || c.Key.IsEmpty()) {
		return c, failure("gave neither a token nor a certificate with its key")
	}
	return c, nil
}

func (c Credentials) pluginEnvironment(cluster Cluster) []string {
	var question authentication.ExecCredential
	question.APIVersion, question.Kind = c.Plugin.APIVersion, "ExecCredential"
	if c.Plugin.ProvideClusterInfo {
		question.Spec.Cluster = &authentication.Cluster{Server: cluster.Server, CertificateAuthorityData: []byte(cluster.CA)}
		question.Spec.Cluster.Config.Raw = c.pluginConfig
	}
	environment := os.Environ()
	for _, variable := range c.Plugin.Env {
		environment = append(environment, variable.Name+"="+variable.Value)
	}
	encoded, _ := json.Marshal(question) // It holds only text, and JSON that has been parsed.
	return append(environment, "KUBERNETES_EXEC_INFO="+string(encoded))
}
