package controlplane

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/retry"
	"azure-node-agent/steps/controlplane/aggregation"
	"azure-node-agent/steps/controlplane/etcd"
	"azure-node-agent/steps/step"
)

const (
	stepEtcd = "etcd"

	etcdService = "etcd"
	etcdUser    = "etcd"
	etcdDropIn  = host.UnitDir + "/etcd.service.d/91-azure-node-agent-member.conf"
)

var etcdBinaries = []string{"/usr/local/bin/etcd", "/usr/bin/etcd", "/opt/bin/etcd"}

func (s *Steps) Etcd() step.Step {
	return step.Step{
		Name:    stepEtcd,
		Summary: "Run this node's etcd member, and wait until etcd is healthy",
		Needs:   []string{stepControlPlaneKeys},
		Before:  []string{step.Kubelet},
		Only:    step.OnControlPlane,
		Plan:    s.planEtcd,
	}
}

func (s *Steps) planEtcd(ctx context.Context) (resource.Plan, error) {
	cluster := s.Config.ControlPlane.Etcd
	if !cluster.IsLocal() && !cluster.IsExternal() {
		return resource.Skip("controlPlane.etcd has neither members nor endpoints"), nil
	}
	healthy := resource.Check{Name: "etcd is healthy", Run: s.awaitEtcd}
	if cluster.IsExternal() {
		reason := "external, at " + strings.Join(cluster.Endpoints, ", ")
		return resource.Plan{Reason: reason, Resources: []resource.Resource{healthy}}, nil
	}
	member, err := s.etcdMember(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	var plan resource.Plan
	plan.Reason = fmt.Sprintf("%s, index %d of %d members", member.Name, member.Index, len(cluster.Members))
	if cluster.Unmanaged {
		err = s.adoptEtcd(member, &plan)
	} else {
		err = s.defineEtcd(ctx, &plan)
	}
	if err != nil {
		return resource.Plan{}, err
	}
	if !s.etcdOwns(member.DataDir()) {
		plan.Add(s.claimEtcdData(member.DataDir()))
	}
	plan.Add(resource.Service{Name: etcdService, Code: fault.EtcdStart}, healthy)
	return plan, nil
}

func (s *Steps) defineEtcd(ctx context.Context, plan *resource.Plan) error {
	keys, err := s.controlPlaneKeys(ctx)
	if err != nil {
		return err
	}
	member, candidates := keys.member, etcdBinaries
	if path := s.Config.ControlPlane.Etcd.Path; path != "" {
		candidates = []string{path}
	}
	binary, err := s.Host.Find(candidates...)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.EtcdStart, "there is no etcd at %s", strings.Join(candidates, " or ")).
			Fix("install it in the image, or set controlPlane.etcd.path")
	}
	if member.ListsPeers() {
		if err := s.checkEtcdTakesPeerList(ctx, binary); err != nil {
			return err
		}
	}
	program := host.Program{Name: etcdService, Description: "etcd", Binary: binary, Args: member.Args(s.CertPath)}
	plan.Add(step.ServiceFiles(s.Host, program)...)
	unit := step.SettingsFile(etcdDropIn,
		"[Unit]",
		"Wants=network-online.target",
		"After=network-online.target",
		fmt.Sprintf("RequiresMountsFor=%q", step.EscapeSpecifiers(member.DataDir())),
		"",
		"[Service]",
		"# Etcd reports ready only once it has a quorum, which no start or boot should wait for.",
		"Type=simple",
		"User="+etcdUser,
		"# Etcd refuses a flag that a package's unit also sets as a variable.",
		"Environment=",
		"LimitNOFILE=65536",
	)
	unit.Restarts = []string{etcdService}
	plan.Add(unit)
	return nil
}

// adoptEtcd leaves the service's definition to the image, or to aks-engine's scripts.
func (s *Steps) adoptEtcd(member etcd.Member, plan *resource.Plan) error {
	// Such a unit starts only once there is a quorum, and systemd would wait just 90 s for the other members.
	seconds := max(s.controlPlaneTimeout(), time.Second).Seconds()
	plan.Add(step.SettingsFile(etcdDropIn, "[Service]", fmt.Sprintf("TimeoutStartSec=%.0f", seconds)))
	for _, script := range []struct {
		path string
		code func(error) fault.Code
	}{
		{"/opt/azure/containers/setup-etcd.sh", setupExitCode},
		{"/opt/azure/containers/mountetcd.sh", func(error) fault.Code { return fault.EtcdVolume }},
	} {
		content, err := s.Host.Files.ReadFile(script.path)
		if !s.Host.Exists(script.path) {
			continue
		} else if err != nil {
			return fault.Default(fault.EtcdConfig, err)
		}
		definition := fmt.Sprintln(member.Name, member.Address, string(content))
		plan.Add(resource.Action{Name: script.path, Once: definition, Run: func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, s.controlPlaneTimeout())
			defer cancel()
			if err := host.RunTool(ctx, script.path); err != nil {
				return fault.New(script.code(err), "%w", err).Fix("correct what the script reports, and run again")
			}
			return nil
		}})
	}
	return nil
}

// setupExitCode passes the script's status on, as aks-engine does. The lowest would pass for a misuse or a dry run.
func setupExitCode(err error) fault.Code {
	if exit := new(exec.ExitError); errors.As(err, &exit) && exit.ExitCode() > int(fault.ChangesPending) {
		return fault.Code(exit.ExitCode())
	}
	return fault.EtcdConfig
}

func (s *Steps) etcdOwns(dir string) bool {
	account, userErr := s.Host.Accounts.Lookup(etcdUser)
	top, topErr := s.Host.Files.Stat(dir)
	data, dataErr := s.Host.Files.Stat(dir + "/member")
	return userErr == nil && topErr == nil && top.UID == account.UID && (dataErr != nil || data.UID == account.UID)
}

// claimEtcdData is an action, not a directory, so that the engine never counts the data as its own.
func (s *Steps) claimEtcdData(dir string) resource.Action {
	return resource.Action{Name: "give " + dir + " to " + etcdUser, Run: func(context.Context) error {
		account, err := s.Host.Accounts.Lookup(etcdUser)
		if err == nil {
			err = etcd.ClaimDataDir(dir, account.UID, account.GID)
		}
		if err != nil {
			return fault.New(fault.EtcdVolume, "cannot prepare etcd's data folder: %w", err).
				Fix("mount etcd's disk there, or set controlPlane.etcd.dataDir to a folder of its own")
		}
		return nil
	}}
}

func (s *Steps) etcdMember(ctx context.Context) (etcd.Member, error) {
	node, err := s.Node(ctx)
	if err != nil {
		return etcd.Member{}, err
	}
	member, err := etcd.Find(s.Config.ControlPlane.Etcd, node.Name, node.IPs)
	if err != nil {
		return member, s.FieldError(config.Field{"controlPlane", "etcd", "members"}, "%v", err)
	}
	return member, nil
}

func (s *Steps) etcdClient(ctx context.Context) (*etcd.Client, error) {
	keys, err := s.controlPlaneKeys(ctx)
	if err != nil {
		return nil, err
	}
	cluster := s.Config.ControlPlane.Etcd
	roots, endpoints := x509.NewCertPool(), cluster.Endpoints
	if cluster.IsLocal() {
		endpoints = []string{keys.member.ClientURL()}
	} else if system, err := x509.SystemCertPool(); err == nil && !cluster.CA.IsSet() {
		roots = system
	}
	roots.AppendCertsFromPEM(keys.etcdCA.cert)
	// An etcd that trusts single certificates does not name their CA, and Go would then offer none.
	offer := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &keys.etcdClient.parsed, nil }
	identity := &tls.Config{RootCAs: roots, GetClientCertificate: offer}
	return etcd.NewClient(s.Host, endpoints, identity), nil
}

// askEtcd repeats a call to an etcd that was healthy a moment ago. It returns host.ErrUnavailable if
// there is none to ask, as in a dry run on a node whose member has yet to start.
func (s *Steps) askEtcd(ctx context.Context, call func(context.Context, *etcd.Client) error) error {
	if cluster := s.Config.ControlPlane.Etcd; cluster.IsLocal() {
		if status, _ := s.Host.Services.Status(ctx, etcdService); !status.Running {
			return host.ErrUnavailable
		}
	} else if !cluster.IsExternal() {
		return host.ErrUnavailable
	}
	client, err := s.etcdClient(ctx)
	if err != nil {
		return err
	}
	return step.KeepTrying(ctx, s.Log, "etcd", etcdPatience, func(ctx context.Context) error {
		err := call(ctx, client)
		if errors.Is(err, host.ErrUnavailable) || errors.Is(err, etcd.ErrGRPCOnly) ||
			errors.Is(err, aggregation.ErrOvertaken) || isRefusedCertificate(err) {
			return retry.Stop(err)
		}
		return err
	})
}

func (s *Steps) changeEtcd(what string, call func(context.Context, *etcd.Client) error, remedy string) resource.Action {
	return resource.Action{Name: what, Run: func(ctx context.Context) error {
		if err := s.askEtcd(ctx, call); err != nil {
			return fault.New(fault.EtcdConfig, "cannot %s: %w", what, err).Fix("%s", remedy)
		}
		return nil
	}}
}
