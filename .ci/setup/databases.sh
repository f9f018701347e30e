apt_install postgresql mariadb-server redis-server
