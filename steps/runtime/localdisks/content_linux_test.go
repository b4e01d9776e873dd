package localdisks

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"azure-node-agent/test/lab"
)

const imageSize = 64 << 20

// newImage makes a blank file that stands for a disk.
func newImage(t testing.TB, path string) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, nil, 0o600))
	check(t, os.Truncate(path, imageSize))
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A filling puts something on a disk.
type filling func(t *testing.T, image string)

func bytesAt(offset int64, data []byte) filling {
	return func(t *testing.T, image string) {
		t.Helper()
		file, err := os.OpenFile(image, os.O_WRONLY, 0)
		check(t, err)
		_, err = file.WriteAt(data, offset)
		check(t, err)
		check(t, file.Close())
	}
}

func madeBy(tool string, args ...string) filling {
	return func(t *testing.T, image string) {
		t.Helper()
		if output, err := exec.Command(needTool(t, tool), append(args, image)...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", tool, err, output)
		}
	}
}

func needTool(t *testing.T, tool string) string {
	t.Helper()
	lab.RequireTool(t, "/sbin/"+tool)
	return "/sbin/" + tool
}

func formatted(t *testing.T, image string) {
	needTool(t, "mkfs.ext4")
	check(t, format(t.Context(), image))
}

// member writes the fields of an md superblock that are read. The VM's tests have mdadm's own.
func member(name string, id byte, size uint32) filling {
	superblock := make([]byte, 256)
	binary.LittleEndian.PutUint32(superblock, 0xa92b4efc)
	superblock[16] = id
	copy(superblock[32:], name)
	binary.LittleEndian.PutUint32(superblock[92:], size)
	return bytesAt(block, superblock)
}

func begun(t *testing.T, image string) {
	_, err := writeMark(image, unfinishedMark)
	check(t, err)
}

func TestInspect(t *testing.T) {
	data, partitionTable := []byte("someone's data"), bytesAt(510, []byte{0x55, 0xaa})
	theirExt4 := madeBy("mkfs.ext4", "-q", "-F", "-E", "nodiscard", "-L", "data")
	for name, c := range map[string]struct {
		fillings []filling
		want     kind
	}{
		"zeros":                          {nil, blank},
		"ones":                           {[]filling{bytesAt(0, bytes.Repeat([]byte{0xff}, imageSize))}, blank},
		"the agent's file system":        {[]filling{formatted}, ownFileSystem},
		"the agent's array":              {[]filling{member("any:"+ownName, 1, 2)}, ownArrayMember},
		"a power cut in mkfs":            {[]filling{begun, bytesAt(block, data), bytesAt(5<<20, data)}, unfinished},
		"a cut before a second mkfs":     {[]filling{formatted, begun}, unfinished},
		"another ext4":                   {[]filling{theirExt4}, foreign},
		"swap":                           {[]filling{madeBy("mkswap")}, foreign},
		"another array":                  {[]filling{member("host:not-"+ownName, 1, 2)}, foreign},
		"a partition table":              {[]filling{partitionTable}, foreign},
		"partitions over the agent's":    {[]filling{formatted, partitionTable}, foreign},
		"partitions over a member":       {[]filling{member(ownName, 1, 2), partitionTable}, foreign},
		"another ext4 over the agent's":  {[]filling{formatted, theirExt4}, foreign},
		"another ext4 over a mark":       {[]filling{begun, theirExt4}, foreign},
		"a late header over the agent's": {[]filling{formatted, bytesAt(0, make([]byte, block))}, foreign},
		"a header at 64 KiB, as btrfs's": {[]filling{bytesAt(64<<10, data)}, foreign},
		"a header at the end":            {[]filling{bytesAt(imageSize-512, data)}, foreign},
		"data with no header":            {[]filling{bytesAt(30<<20, bytes.Repeat(data, 40_000))}, foreign},
	} {
		t.Run(name, func(t *testing.T) {
			image := newImage(t, t.TempDir()+"/disk")
			for _, fill := range c.fillings {
				fill(t, image)
			}
			if got, err := inspectDevice(image); err != nil || got.kind != c.want {
				t.Errorf("got %+v, %v; want kind %d", got, err, c.want)
			}
		})
	}
}

// headThenZeros is a disk that begins with these bytes.
type headThenZeros []byte

func (h headThenZeros) ReadAt(into []byte, offset int64) (int, error) {
	clear(into)
	copy(into, h[min(offset, int64(len(h))):])
	return len(into), nil
}

func FuzzInspect(f *testing.F) {
	f.Add(uint16(0), []byte{})
	f.Add(uint16(1024+56), []byte{0x53, 0xef})
	f.Add(uint16(block), []byte{0xfc, 0x4e, 0x2b, 0xa9})
	f.Fuzz(func(t *testing.T, offset uint16, data []byte) {
		var disk io.ReaderAt = headThenZeros(append(make([]byte, offset), data...))
		found, err := inspect(disk, smallestDisk)
		check(t, err)
		hasData := len(bytes.Trim(data, "\x00")) > 0
		if hasData && found.kind != foreign && !bytes.Contains(data, []byte(ownName)) {
			t.Errorf("data that does not name the agent is taken for kind %d", found.kind)
		}
	})
}
