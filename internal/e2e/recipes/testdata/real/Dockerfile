# The base of the real builds: Debian 13, which has the libraries that its copy of PyTorch's source leaves out.
FROM scratch
ADD debian.tar /
COPY ca.crt /etc/host-ca.crt
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin MAMBA_SSL_VERIFY=/etc/host-ca.crt
# pip must not look for an index.
RUN printf '[global]\nno-index = true\n' >/etc/pip.conf
COPY least.cmake /etc/
