package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// shareMounts makes a folder a shared mount, as systemd makes every one. What is mounted below it in another
// namespace then appears in this one too.
func shareMounts(dir string) error {
	const script = `mkdir -p "$0" && mount --bind "$0" "$0" && mount --make-shared "$0"`
	if out, err := exec.CommandContext(context.Background(), "sh", "-c", script, dir).CombinedOutput(); err != nil {
		return fmt.Errorf("sharing %s: %w: %s", dir, err, out)
	}
	return nil
}

// mountsBelow returns the mount points in a folder that have a type, or any type for "".
func mountsBelow(dir, fileSystem string) []string {
	var points []string
	for line := range strings.Lines(string(Must(os.ReadFile("/proc/self/mounts")))) {
		fields := strings.Fields(line)
		if strings.HasPrefix(fields[1], dir+"/") && (fileSystem == "" || fields[2] == fileSystem) {
			points = append(points, fields[1])
		}
	}
	return points
}

// removeWithMounts deletes a server's folder, and first takes off what it has left mounted there.
func removeWithMounts(dir string) {
	for _, point := range slices.Backward(mountsBelow(dir, "")) {
		_ = exec.CommandContext(context.Background(), "umount", "--lazy", point).Run() // It may be gone by now.
	}
	os.RemoveAll(dir)
}
