package procs

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

const (
	plain     = "1000-2000 r-xp 0 08:01 7 /usr/lib/libmpi.so.40\n"
	preloaded = plain + "3000-4000 r-xp 0 08:01 8 /opt/my libs/renamed.so\n"
)

type process struct{ pid, parent, environ, maps string }

func machine(processes ...process) fstest.MapFS {
	root := fstest.MapFS{}
	for _, p := range processes {
		for name, text := range map[string]string{
			"stat": p.pid + " (a) b) S " + p.parent + " 1", "environ": strings.ReplaceAll(p.environ, " ", "\x00"), "maps": p.maps,
		} {
			root["proc/"+p.pid+"/"+name] = &fstest.MapFile{Data: []byte(text)}
		}
	}
	return root
}

func TestSiblingLacks(t *testing.T) {
	for name, c := range map[string]struct {
		others []process
		want   bool
	}{
		"it has the library":       {[]process{{"30", "10", "PMI_RANK=1", preloaded}}, false},
		"it lacks it":              {[]process{{"30", "10", "PMI_RANK=1", plain}}, true},
		"it lacks it, in a script": {[]process{{"30", "10", "PMI_RANK=1", ""}, {"31", "30", "PMI_RANK=1", plain}}, true},
		"only its script lacks it": {[]process{{"30", "10", "PMI_RANK=1", plain}, {"31", "30", "PMI_RANK=1", preloaded}}, false},
		"it has yet to load MPI":   {[]process{{"30", "10", "PMI_RANK=1", ""}}, false},
		"it is no rank":            {[]process{{"30", "10", "", plain}}, false},
		"it is another launcher's": {[]process{{"30", "11", "PMI_RANK=1", plain}}, false},
		"it is of another job":     {[]process{{"30", "10", "PMI_RANK=1 PMIX_NAMESPACE=other", plain}}, false},
	} {
		root := machine(append(c.others, process{"10", "1", "", ""}, process{"20", "10", "PMI_RANK=0", ""},
			process{"21", "20", "PMI_RANK=0", preloaded}, process{"self", "20", "PMI_RANK=0", preloaded})...)
		assert.Equal(t, c.want, SiblingLacks(root, 0x3800), name)
	}
	assert.False(t, SiblingLacks(fstest.MapFS{}, 0x3800), "without /proc")
}

func TestMayUseGPU(t *testing.T) {
	assert.False(t, MayUseGPU(machine(process{pid: "self", maps: preloaded})))
	assert.True(t, MayUseGPU(machine(process{pid: "self", maps: "1-2 r-xp 0 0 1 /lib/libcuda.so.550.1\n"})))
	assert.True(t, MayUseGPU(fstest.MapFS{"dev/kfd": {}}))
	assert.True(t, MayUseGPU(fstest.MapFS{"dev/dri/renderD128": {}}), "without /sys")
	for vendor, want := range map[string]bool{"0x8086\n": true, "0x1af4\n": false} {
		root := fstest.MapFS{"dev/dri/renderD129": {}, "sys/class/drm/renderD129/device/vendor": {Data: []byte(vendor)}}
		assert.Equal(t, want, MayUseGPU(root), vendor)
	}
}

func TestLimitsFiles(t *testing.T) {
	for limit, want := range map[string]bool{"unlimited": false, "4096": false, "4095": true} {
		root := fstest.MapFS{"proc/self/limits": {Data: []byte("Max file size    " + limit + "    unlimited    bytes\nMax core file size  0  0\n")}}
		assert.Equal(t, want, LimitsFiles(root, 4096), limit)
	}
}

func TestADescriptorIsNamedAsProcKnowsTheProcess(t *testing.T) {
	assert.Equal(t, "/proc/77/fd/5", Descriptor(fstest.MapFS{"proc/self": {Data: []byte("77"), Mode: fs.ModeSymlink}}, 5))
}
