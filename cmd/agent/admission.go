package main

import (
	"context"

	"github.com/spf13/pflag"

	"azure-node-agent/agent/fault"
	"azure-node-agent/steps"
)

// admissionFlags are those of `agent manifests` for a join by managed identity.
type admissionFlags struct {
	steps.Admission
	authentication bool
	flags          *pflag.FlagSet
}

func addAdmissionFlags(flags *pflag.FlagSet) *admissionFlags {
	f := &admissionFlags{flags: flags}
	flags.BoolVar(&f.authentication, "authentication", false,
		"print instead the API server's --authentication-config for discovery.managedIdentity")
	flags.StringVar(&f.Tenant, "tenant", "", "the `ID` of the managed identity's tenant")
	flags.StringSliceVar(&f.ObjectIDs, "object-id", nil, "the object `ID` of a managed identity that may join; repeatable")
	flags.StringVar(&f.ApplicationID, "application-id", "",
		"the client `ID` of the audience's application (default: the one in the audience)")
	return f
}

func (f *admissionFlags) printAuthentication(ctx context.Context, options steps.Options) error {
	if f.flags.Changed("secret") {
		return fault.New(fault.Usage, "--authentication prints a file for the API server, and does not go with --secret")
	}
	file, err := steps.Authentication(ctx, options, f.Admission)
	return printBytes([]byte(file), err)
}
