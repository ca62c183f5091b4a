package mount

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// unchanged is the -1 with which setresuid leaves an ID as it is.
const unchanged = ^uintptr(0)

// become makes this process a user's. It keeps root as its saved ID, which no program that it starts inherits.
func become(uid, gid int, groups []int) error {
	if uid == os.Geteuid() {
		return nil
	}
	if err := syscall.Setgroups(groups); err != nil {
		return err
	}
	if err := syscall.Setresgid(gid, gid, gid); err != nil {
		return err
	}
	return syscall.Setresuid(uid, uid, 0)
}

// asRoot does some work on a thread of its own that is root again. It fails in a process that never was.
func asRoot(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // It is never unlocked, so the thread ends with this goroutine.
		// The system call changes one thread, where Go's wrapper would change them all.
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, 0, unchanged); errno != 0 {
			done <- errno
			return
		}
		done <- work()
	}()
	return <-done
}

// detach takes a mount off a folder, even if its server is dead or it is still in use.
func detach(folder string) {
	// There may be none, and a caller that was never root must leave it to the engine.
	_ = asRoot(func() error { return unix.Unmount(folder, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) })
}

// detachDead takes off the mounts of all servers that were killed. containerd cannot delete a folder that has one.
func detachDead() {
	mounts, _ := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(mounts)) {
		fields := strings.Fields(line)
		if len(fields) < 3 || fields[2] != "fuse.imgkey" {
			continue
		}
		folder := strings.ReplaceAll(fields[1], `\040`, " ")
		err := asRoot(func() error { return unix.Statfs(folder, &unix.Statfs_t{}) })
		if errors.Is(err, unix.ENOTCONN) {
			detach(folder)
		}
	}
}
