package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
)

// ShadowAccounts is the local user database, changed through the shadow tools, which hold its locks.
type ShadowAccounts struct{}

// Lookup implements Accounts.
func (ShadowAccounts) Lookup(name string) (Account, error) {
	found, err := user.Lookup(name)
	if errors.As(err, new(user.UnknownUserError)) {
		return Account{}, fmt.Errorf("user %s: %w", name, fs.ErrNotExist)
	} else if err != nil {
		return Account{}, err
	}
	uid, uidErr := strconv.Atoi(found.Uid)
	gid, gidErr := strconv.Atoi(found.Gid)
	groupIDs, groupsErr := found.GroupIds()
	account := Account{UID: uid, GID: gid, Home: found.HomeDir, Expires: expires(name)}
	for _, id := range groupIDs {
		if group, err := user.LookupGroupId(id); err == nil {
			account.Groups = append(account.Groups, group.Name)
		}
	}
	return account, errors.Join(uidErr, gidErr, groupsErr)
}

func expires(name string) bool {
	const maxAge, expiry, never = 4, 7, "99999"
	shadow, _ := os.ReadFile("/etc/shadow")
	for line := range strings.Lines(string(shadow)) {
		if fields := strings.Split(line, ":"); fields[0] == name && len(fields) > expiry {
			return fields[expiry] != "" || fields[maxAge] != "" && fields[maxAge] != never
		}
	}
	return false
}

// AddSystemUser implements Accounts.
func (ShadowAccounts) AddSystemUser(ctx context.Context, name string) error {
	group := []string{"--user-group"}
	if _, err := user.LookupGroup(name); err == nil {
		group = []string{"--gid", name}
	}
	args := slices.Concat(group, []string{"--system", "--no-create-home", "--shell", "/usr/sbin/nologin", "--", name})
	return RunTool(ctx, "useradd", args...)
}

// AddToGroup implements Accounts.
func (ShadowAccounts) AddToGroup(ctx context.Context, name, group string) error {
	return RunTool(ctx, "usermod", "--append", "--groups", group, "--", name)
}

// ClearExpiry implements Accounts.
func (ShadowAccounts) ClearExpiry(ctx context.Context, name string) error {
	return RunTool(ctx, "chage", "--expiredate=-1", "--inactive=-1", "--mindays=0", "--maxdays=99999", "--", name)
}
