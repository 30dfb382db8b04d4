# For EL 8 and 9. `make rpm` runs this. It defines product_version, and names a $PYTHON that can
# import gmond_batch. No macro of a distribution is used, so that Debian's rpm can build it too.
%global python /usr/bin/python3.11
%global code /usr/share/gmond-batch
%global __os_install_post %{nil}
%global _buildhost gmond-batch.invalid

Name:           gmond-batch
Version:        %{product_version}
Release:        1
Summary:        Batch system figures for Ganglia and Prometheus
# The project has no licence file. Each bundled library has its own in its dist-info folder.
License:        Unspecified
BuildArch:      noarch
AutoReqProv:    no
Requires:       %{python}
Requires:       python3.11-lxml
Requires:       ganglia-gmond
# The package that holds gmond's Python loader has different names in different releases.
Requires:       /usr/lib64/ganglia/modpython.so
Requires(post): %{python}
Requires(preun): %{python}

%description
A gmond module that publishes a cluster's jobs, why they wait, and its CPUs,
GPUs and nodes. It reads Slurm, Torque, OpenPBS, Grid Engine, HTCondor and
NVIDIA cards. The command gmond-batch shows the same at a terminal.

Nothing is published until you run "gmond-batch install".

%install
"$PYTHON" -m packages.stage %{buildroot} --python %{python} --from-system lxml
gzip -9n %{buildroot}/usr/share/man/man1/*

%post
# gmond's user cannot write the compiled files, and would compile the code at every start.
%{python} -I -m compileall -q %{code} || :

%preun
# On removal, not on an upgrade.
if [ "$1" = 0 ]; then
    for name in gmond-batch.service gmond-batch-web.service; do
        if grep -qs '^ExecStart=/usr/bin/gmond-batch ' /etc/systemd/system/$name; then
            systemctl stop $name || :
        fi
    done
    /usr/bin/gmond-batch uninstall --package || :
    find %{code} -name __pycache__ -prune -exec rm -r {} + || :
fi

%files
%defattr(-,root,root,-)
/usr/bin/*
%{code}
/usr/share/bash-completion/completions/gmond-batch
%doc /usr/share/doc/gmond-batch
%doc /usr/share/man/man1/*
