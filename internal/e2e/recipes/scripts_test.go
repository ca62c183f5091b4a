//go:build testbed && (interop || demo || real)

package recipes_test

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestEffectiveCPUs(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	image := p.base("cuda")
	// A host has one version of cgroups, so each version's files are also laid out by hand.
	cgroups := func(files testbed.Files) []string {
		dir := t.TempDir()
		testbed.Write(t, dir, files)
		return []string{"--volume", dir + ":/sys/fs/cgroup:ro"}
	}
	const period = "100000\n"
	two := min(2, runtime.NumCPU())
	for _, c := range []struct {
		name  string
		flags []string
		want  int
	}{
		{"a quota of 1.5", []string{"--cpu-quota", "150000"}, 1},
		{"a quota of 2", []string{"--cpu-quota", "200000"}, two},
		{"a quota below one CPU", []string{"--cpu-quota", "50000"}, 1},
		{"memory for one job", []string{"--memory", "1500m"}, 1},
		{"memory for no job", []string{"--memory", "200m"}, 1},
		{"OpenMP's setting", []string{"--cpu-quota", "200000", "--env", "OMP_NUM_THREADS=1"}, two},
		{"affinity", []string{"--cpuset-cpus", "0"}, 1},
		{"a quota above the affinity", []string{"--cpuset-cpus", "0", "--cpu-quota", "200000"}, 1},
		{"v2 quota", cgroups(testbed.Files{"cpu.max": "100000 " + period}), 1},
		{"v2 quota below one CPU", cgroups(testbed.Files{"cpu.max": "20000 " + period}), 1},
		{"v2 memory", cgroups(testbed.Files{"cpu.max": "max " + period, "memory.max": "1073741824\n"}), 1},
		{"v2 with no memory limit", cgroups(testbed.Files{"cpu.max": "200000 " + period, "memory.max": "max\n"}), two},
		{"v1 quota", cgroups(testbed.Files{"cpu/cpu.cfs_quota_us": period, "cpu/cpu.cfs_period_us": period}), 1},
		{"v1 with no quota", cgroups(testbed.Files{
			"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": period, "memory/memory.limit_in_bytes": "2147483648\n",
		}), two},
	} {
		args := []string{"run", "--rm", "--network", "none", "--env", "GIB_PER_JOB=1", "--volume", commonDir() + "/compile:/compile:ro"}
		args = append(append(args, c.flags...), image, "/compile/effective-cpus")
		equal(t, "jobs under "+c.name, p.Docker(args...), strconv.Itoa(c.want))
	}
}

func TestCheckCUDAArchs(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	image := p.base("devel")
	check := func(list string) testbed.Result {
		return p.Run("docker", "run", "--rm", "--network", "none", "--volume", commonDir()+"/compile:/compile:ro",
			image, "/compile/check-cuda-archs", list)
	}
	check("7.0 8.6;9.0a 9.0+PTX,sm_75,compute_80").OK()
	check("8.0 10.0").Exits(1, "architecture 10.0", nvccArchs)
	check("sm_80,compute_35").Exits(1, "architecture compute_35")
	check("").Exits(1, "is empty")
}

// nvccArchs is how the message ends for CUDA 12.6.
const nvccArchs = "This nvcc has: 5.0 5.2 5.3 6.0 6.1 6.2 7.0 7.2 7.5 8.0 8.6 8.7 8.9 9.0"
