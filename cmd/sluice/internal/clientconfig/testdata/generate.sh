#!/bin/sh
# Makes the stores in this folder, with the JDK's keytool and OpenSSL 3. Their keys guard nothing.
set -eu
cd "$(dirname "$0")"
rm -f ./*.jks ./*.p12 ./*.pem
issue() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 36500 "$@"; }
issue -subj /CN=ca -keyout ca-key.pem -out ca.pem
issue -subj /CN=client -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca-key.pem -addext basicConstraints=CA:FALSE
openssl pkcs8 -topk8 -in key.pem -passout pass:key-secret -v2 aes256 -out key-aes.pem
openssl pkcs8 -topk8 -in key.pem -passout pass:key-secret -v1 PBE-SHA1-3DES -out key-3des.pem
openssl ec -in key.pem -passout pass:key-secret -aes128 -out key-legacy.pem
openssl pkcs12 -export -name client -inkey key.pem -in cert.pem -certfile ca.pem -passout pass:store-secret -out openssl.p12
rm ca-key.pem

trust() { keytool -importcert -noprompt -alias caroot -file ca.pem -storepass store-secret "$@"; }
copy() { keytool -importkeystore -srckeystore openssl.p12 -srcstorepass store-secret -srcalias client -deststorepass store-secret "$@"; }
trust -keystore trust.jks -storetype JKS
trust -keystore trust.p12 -storetype PKCS12
# A key store has the authority too, as Kafka's manual has it made.
cp trust.jks client.jks
cp trust.p12 client.p12
copy -destkeystore client.jks -deststoretype JKS -destkeypass key-secret
copy -destkeystore client.p12 -deststoretype PKCS12
copy -destkeystore legacy.p12 -deststoretype PKCS12 -J-Dkeystore.pkcs12.legacy
