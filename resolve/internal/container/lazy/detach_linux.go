package lazy

import "golang.org/x/sys/unix"

// detach takes our mount off a folder, if there is one, even if its server is dead or it is still in use.
func detach(folder string) { _ = unix.Unmount(folder, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) }
