package containerd

import (
	"cmp"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"azure-node-agent/agent/host"
)

// DropIn points containerd's unit at a copy of a config that cannot be changed where it is.
// Its name sorts after those of the image's drop-ins, which need not begin with a number.
const DropIn = host.UnitDir + "/containerd.service.d/zz-azure-node-agent-config.conf"

// BelongsToImage reports whether a path is where images are read-only, or replace files without asking.
func BelongsToImage(name string) bool { return strings.HasPrefix(name, "/usr/") }

// Unit is how the image starts containerd. What it does not say is empty.
type Unit struct {
	Program, Config string

	execStart, configFlag string
}

var (
	unitSetting = regexp.MustCompile(`(?m)^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)[ \t\r]*$`)
	unitWord    = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
	unquote     = strings.NewReplacer(`"`, "", `'`, "").Replace
)

// ReadUnit goes by the files, since systemd knows neither what a dry run would write nor the unit without DropIn.
func ReadUnit(files host.FileReader) (unit Unit) {
	variables, fromFiles := map[string]string{}, map[string]string{}
	for _, setting := range unitSetting.FindAllStringSubmatch(unitText(files), -1) {
		switch key, value := setting[1], setting[2]; key {
		case "ExecStart":
			unit.execStart = value
		case "Environment":
			for _, word := range unitWord.FindAllString(value, -1) {
				name, value, _ := strings.Cut(unquote(word), "=")
				variables[name] = value
			}
		case "EnvironmentFile":
			content, _ := files.ReadFile(strings.TrimPrefix(value, "-"))
			for _, setting := range unitSetting.FindAllStringSubmatch(string(content), -1) {
				fromFiles[setting[1]] = unquote(setting[2])
			}
		}
	}
	maps.Copy(variables, fromFiles)
	line := os.Expand(strings.TrimLeft(unit.execStart, "-@:+!"), func(name string) string { return variables[name] })
	args := unitWord.FindAllString(line, -1)
	for i := range args {
		args[i] = unquote(args[i])
	}
	// What comes before the program is a wrapper's, whose -c means something else.
	if i := slices.IndexFunc(args, func(arg string) bool { return path.Base(arg) == "containerd" }); i >= 0 {
		if path.IsAbs(args[i]) {
			unit.Program = args[i]
		}
		unit.configFlag, unit.Config = ConfigFlag(args[i+1:])
	}
	return unit
}

// unitText is the unit and then its drop-ins. Of files with one name, the first folder's counts.
func unitText(files host.FileReader) string {
	var unit string
	dropIns := map[string]string{}
	for _, dir := range slices.Insert(host.UnitDirs(), 1, "/run/systemd/system") {
		content, _ := files.ReadFile(dir + "/containerd.service")
		unit = cmp.Or(unit, string(content))
		names, _ := files.ReadDir(dir + "/containerd.service.d")
		for _, name := range names {
			if strings.HasSuffix(name, ".conf") && name != path.Base(DropIn) {
				dropIns[name] = cmp.Or(dropIns[name], dir+"/containerd.service.d/"+name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		content, _ := files.ReadFile(dropIns[name])
		unit += "\n" + string(content)
	}
	return strings.ReplaceAll(unit, "\\\n", " ")
}

// ConfigFlag returns the last flag that names a config, as it is spelled, and that config.
func ConfigFlag(args []string) (flag, config string) {
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		if slices.Contains([]string{"--config", "-config", "-c", "--c"}, name) {
			flag, config = name, path.Join("/", value)
		}
	}
	return flag, config
}

// Using returns the lines of DropIn. The last flag wins, provided that it is spelled as the first.
func (u Unit) Using(config string) []string {
	return []string{"[Service]", "ExecStart=", "ExecStart=" + u.execStart + " " + u.configFlag + " " + config}
}
