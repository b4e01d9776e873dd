# usage: janitor.sh DIR CGROUP...
# Waits for the end of stdin, then removes its arguments. A cgroup is busy until its processes have died.
cat >/dev/null
dir=$1
shift
for cgroup; do
	tries=600
	while [ -d "$cgroup" ] && ! find "$cgroup" -type d -delete 2>/dev/null; do
		[ $((tries -= 1)) -gt 0 ] || { echo "$cgroup is still in use" >&2; exit 1; }
		sleep 0.05
	done
done
rm -rf --one-file-system "$dir"
