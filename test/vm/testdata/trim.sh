# Takes out of the image what a boot spends its time on under emulation, and the agent has no use for.
cd /etc/systemd/system
for unit in getty.target lab-images.service ldconfig.service kmod-static-nodes.service modprobe@.service \
	dev-hugepages.mount dev-mqueue.mount proc-sys-fs-binfmt_misc.automount \
	sys-fs-fuse-connections.mount sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
	systemd-binfmt.service systemd-logind.service systemd-random-seed.service systemd-sysusers.service \
	systemd-tmpfiles-setup.service systemd-tmpfiles-setup-dev.service systemd-user-sessions.service \
	systemd-udevd.service systemd-udevd-control.socket systemd-udevd-kernel.socket systemd-udev-trigger.service \
	systemd-update-utmp.service systemd-update-utmp-runlevel.service; do
	ln -sf /dev/null "$unit"
done

# Generators run at each daemon-reload too. All that cloud-init's would do here is make this link.
rm /usr/lib/systemd/system-generators/*
ln -s /usr/lib/systemd/system/cloud-init.target multi-user.target.wants/

# Its units keep their order, and hand the work to stages.py.
sed -i "s|^ExecStart=/usr/bin/cloud-init \(.*\)|ExecStart=sh -c 'echo \1 >/run/stage; read code </run/stage-status; exit \$\$code'|" \
	/usr/lib/systemd/system/cloud-*.service

cat >/etc/cloud/cloud.cfg.d/95-vm.cfg <<'END'
cloud_init_modules: [bootcmd, write-files]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts-user]
END

# Emulated, the agent's polling would take half the processor from the services that it waits for.
for service in kubelet containerd; do
	mkdir -p "/usr/lib/systemd/system/$service.service.d"
	printf '[Service]\nCPUWeight=2000\n' >"/usr/lib/systemd/system/$service.service.d/00-vm.conf"
done
echo "DefaultEnvironment=GOGC=400 GODEBUG=asyncpreemptoff=1" >>/etc/systemd/system.conf
