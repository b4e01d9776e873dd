// Package step is how a step is declared, with the names and the pieces of plans that subjects share.
package step

import (
	"context"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
)

// The steps that those of other subjects place themselves by.
const (
	Metadata           = "metadata"
	Preflight          = "preflight"
	Files              = "files"
	Kernel             = "kernel"
	Containerd         = "containerd"
	Docker             = "docker"
	Reboot             = "reboot"
	AzureJSON          = "azure-json"
	Certificates       = "certificates"
	ServingCertificate = "serving-certificate"
	Kubeconfig         = "kubeconfig"
	KubeletConfig      = "kubelet-config"
	Kubelet            = "kubelet"
	TLSBootstrap       = "tls-bootstrap"
	CloudSecret        = "cloud-secret"
	Monitors           = "monitors"
	SuccessMarker      = "success-marker"

	// HookPrefix comes before a hook's own name.
	HookPrefix = "hook-"
)

// The services that several subjects restart.
const (
	KubeletService    = "kubelet"
	ContainerdService = "containerd"
	DockerService     = "docker"
)

// Step is the one declaration that drives execution, validation and `agent steps`.
type Step struct {
	Name    string
	Summary string
	Needs   []string
	// Before names the steps that need this one, so that adding a step changes no other.
	Before []string
	// After names steps that this one waits for, even if they fail.
	After []string
	// Only, if set, skips the step on other nodes.
	Only Nodes
	Plan Planner
	// Effects show that the step's work is in effect. A failure after a change undoes it.
	Effects []resource.Effect

	// Validate, if set, checks the step's part of the config. It reads neither references nor
	// the network, because `config validate` runs it anywhere.
	Validate func(*Findings)
	// Kubelet, if set, adds what kubelet must be told about the step's work. It is called even
	// if the step is left out of a run.
	Kubelet func(context.Context, *facts.KubeletSetup) error
}

// Planner says what a step wants.
type Planner = func(context.Context) (resource.Plan, error)

// BeforeKubelet declares the most common kind of step: one that kubelet waits for.
func BeforeKubelet(name, summary string, plan Planner, needs ...string) Step {
	return Step{Name: name, Summary: summary, Needs: needs, Before: []string{Kubelet}, Plan: plan}
}

// LinuxOnly returns the step, to be skipped on Windows.
func (s Step) LinuxOnly() Step {
	s.Only = OnLinux
	return s
}

// Nodes are those that a step is for. The zero value is all.
type Nodes int

// The kinds of node. A control plane runs Linux.
const (
	OnLinux Nodes = iota + 1
	OnControlPlane
)

// Findings gathers what is wrong with a config.
type Findings struct {
	Config *config.NodeConfig
	All    config.Findings
}

// Errorf adds an error about a field.
func (f *Findings) Errorf(at config.Field, format string, args ...any) {
	f.All = append(f.All, f.Config.Errorf(at, format, args...))
}

// Warnf adds a warning about a field.
func (f *Findings) Warnf(at config.Field, format string, args ...any) {
	f.All = append(f.All, f.Config.Warnf(at, format, args...))
}
