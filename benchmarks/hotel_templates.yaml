# Model-written messages to a hotel's front desk, each in English, Spanish, German and French, divided by "|".
intents:
  book_a_room:
    - I would like to book a room in {CITY} for {DAY} | Quisiera reservar una habitación en {CITY} para el {DAY} | Ich möchte für {DAY} ein Zimmer in {CITY} buchen | Je voudrais réserver une chambre à {CITY} pour {DAY}
    - Do you have anything free on {DAY} ? | ¿ Tienen algo libre el {DAY} ? | Haben Sie am {DAY} noch etwas frei ? | Avez-vous quelque chose de libre {DAY} ?
    - My colleague {PER} needs a bed for two nights | Mi colega {PER} necesita una cama para dos noches | {PER} aus meinem Team braucht ein Bett für zwei Nächte | Mon collègue {PER} cherche un lit pour deux nuits
    - We are coming from {CITY} and need somewhere to stay | Venimos de {CITY} y necesitamos alojamiento | Wir kommen aus {CITY} und suchen eine Unterkunft | Nous venons de {CITY} et cherchons un hébergement
    - Please hold a double for {PER} | Por favor guarden una doble para {PER} | Bitte halten Sie ein Doppelzimmer für {PER} frei | Merci de garder une double pour {PER}
  cancel_a_booking:
    - Please cancel the room for {PER} | Por favor cancelen la habitación de {PER} | Bitte stornieren Sie das Zimmer für {PER} | Merci de supprimer la réservation de {PER}
    - We are not coming on {DAY} after all | Al final no vamos el {DAY} | Wir kommen am {DAY} doch nicht | Finalement nous ne viendrons pas {DAY}
    - The trip to {CITY} is off | El viaje a {CITY} se ha suspendido | Die Reise nach {CITY} fällt aus | Le voyage à {CITY} est annulé
    - I no longer need {ROOM} | Ya no necesito la {ROOM} | Ich brauche {ROOM} nicht mehr | La {ROOM} ne me sert plus
    - "{PER} is ill and has to stay at home | {PER} está mal y debe quedarse en casa | {PER} ist krank und muss zu Hause bleiben | {PER} est malade et doit rester à la maison"
  change_the_dates:
    - Can we move our stay to {DAY} ? | ¿ Podemos pasar la estancia al {DAY} ? | Können wir den Aufenthalt auf {DAY} verschieben ? | Pouvons-nous déplacer notre séjour à {DAY} ?
    - "{PER} will come a week later than planned | {PER} vendrá una semana más tarde de lo previsto | {PER} kommt eine Woche später als geplant | {PER} viendra une semaine plus tard que prévu"
    - I booked the wrong day and meant {DAY} | Reservé el día equivocado y quería el {DAY} | Ich habe den falschen Tag gebucht und meinte {DAY} | Je me suis trompé de jour et je voulais {DAY}
    - The meeting in {CITY} was put off so we need other nights | La reunión en {CITY} se aplazó y necesitamos otras noches | Das Treffen in {CITY} wurde vertagt und wir brauchen andere Nächte | La réunion à {CITY} est reportée et il nous faut de nouvelles nuits
    - Could I keep {ROOM} until {DAY} ? | ¿ Podría quedarme en la {ROOM} hasta el {DAY} ? | Könnte ich {ROOM} bis {DAY} behalten ? | Pourrais-je garder la {ROOM} encore {DAY} ?
  late_arrival:
    - My flight from {CITY} lands after midnight | Mi vuelo desde {CITY} aterriza después de medianoche | Mein Flug aus {CITY} landet nach Mitternacht | Mon vol depuis {CITY} atterrit après minuit
    - "{PER} will only get there late at night | {PER} no llegará hasta bien entrada la noche | {PER} trifft erst spät in der Nacht ein | {PER} ne sera là que tard dans la nuit"
    - Is the desk still open at eleven on {DAY} ? | ¿ Sigue abierta la recepción el {DAY} a las once ? | Ist die Rezeption am {DAY} um elf noch offen ? | La réception est-elle encore ouverte {DAY} à onze heures ?
    - We are stuck in traffic near {CITY} | Estamos en un atasco cerca de {CITY} | Wir stehen bei {CITY} im Stau | Nous sommes bloqués dans les bouchons près de {CITY}
    - Our train is delayed so please keep {ROOM} | Nuestro tren va con retraso así que guarden la {ROOM} | Unser Zug hat Verspätung also halten Sie {ROOM} bitte frei | Notre train a du retard donc gardez la {ROOM}
  airport_transfer:
    - Can someone pick up {PER} at the airport ? | ¿ Puede alguien recoger a {PER} en el aeropuerto ? | Kann jemand {PER} am Flughafen abholen ? | Pouvez-vous aller chercher {PER} au terminal ?
    - I need a taxi for my flight to {CITY} | Necesito un taxi para mi vuelo a {CITY} | Ich brauche ein Taxi für meinen Flug nach {CITY} | Il me faut un taxi pour mon vol vers {CITY}
    - Does your shuttle run on {DAY} ? | ¿ Funciona su servicio de traslado el {DAY} ? | Fährt Ihr Shuttle am {DAY} ? | Votre navette circule-t-elle {DAY} ?
    - We land from {CITY} at noon and would like a driver | Llegamos de {CITY} a mediodía y queremos un chófer | Wir landen mittags aus {CITY} und hätten gern einen Fahrer | Nous arrivons de {CITY} à midi et voudrions un chauffeur
    - Please have a car ready for {ROOM} on {DAY} | Preparen un coche para la {ROOM} el {DAY} | Bitte stellen Sie am {DAY} einen Wagen für {ROOM} bereit | Préparez une voiture pour la {ROOM} {DAY}
  parking:
    - Where can I leave my car on {DAY} ? | ¿ Dónde puedo dejar el coche el {DAY} ? | Wo kann ich am {DAY} mein Auto abstellen ? | Où puis-je laisser ma voiture {DAY} ?
    - We are driving from {CITY} and need a space | Vamos en coche desde {CITY} y necesitamos una plaza | Wir fahren von {CITY} her und brauchen einen Stellplatz | Nous venons de {CITY} en voiture et il nous faut une place
    - Is the garage included with {ROOM} ? | ¿ La {ROOM} incluye el garaje ? | Ist die Garage bei {ROOM} inbegriffen ? | Le garage est-il compris avec la {ROOM} ?
    - "{PER} has a tall van | {PER} tiene una furgoneta alta | {PER} hat einen hohen Lieferwagen | {PER} a une camionnette haute"
    - The barrier will not let {PER} drive out | La barrera no deja salir a {PER} | Die Schranke lässt {PER} nicht hinausfahren | La barrière ne laisse pas sortir {PER}
  wrong_charge:
    - I was billed twice for {ROOM} | Me cobraron dos veces la {ROOM} | Mir wurde {ROOM} doppelt berechnet | On me facture deux fois la {ROOM}
    - We never used the minibar on {DAY} | No usamos el minibar el {DAY} | Wir haben die Minibar am {DAY} nie benutzt | Le minibar est resté fermé {DAY}
    - "{PER} paid more than the agreed price | {PER} pagó más del precio acordado | {PER} hat mehr als den vereinbarten Preis bezahlt | {PER} a payé plus que le prix convenu"
    - The total for my stay in {CITY} is too high | El total de mi estancia en {CITY} es demasiado alto | Die Summe für meinen Aufenthalt in {CITY} ist zu hoch | Le total de mon séjour à {CITY} est trop élevé
    - You took money from my card again on {DAY} | Volvieron a sacar dinero de mi tarjeta el {DAY} | Sie haben am {DAY} erneut Geld von meiner Karte abgebucht | Vous avez encore débité ma carte {DAY}
  send_the_invoice:
    - Please send the bill to {PER} | Por favor envíen la factura a {PER} | Bitte schicken Sie die Rechnung an {PER} | Merci de transmettre la facture à {PER}
    - Our office in {CITY} needs proof of payment | Nuestra oficina de {CITY} necesita un justificante de pago | Unser Büro in {CITY} braucht einen Zahlungsnachweis | Notre bureau de {CITY} demande une preuve de paiement
    - Could I have a receipt for {ROOM} ? | ¿ Me dan un recibo de la {ROOM} ? | Könnte ich eine Quittung für {ROOM} bekommen ? | Pourrais-je avoir un reçu pour la {ROOM} ?
    - I must hand in my expenses by {DAY} | Tengo que entregar mis gastos antes del {DAY} | Ich muss meine Spesen bis {DAY} einreichen | Je dois remettre mes notes de frais avant {DAY}
    - "{PER} would like a copy with the tax shown | {PER} quiere una copia con los impuestos | {PER} hätte gern eine Kopie mit ausgewiesener Steuer | {PER} voudrait une copie avec la taxe indiquée"
  noise:
    - The people in {ROOM} are very loud | Los de la {ROOM} hacen mucho ruido | Die Leute in {ROOM} sind sehr laut | Les gens de la {ROOM} sont très bruyants
    - "{PER} could not sleep because of the music | {PER} no pudo dormir por la música | {PER} konnte wegen der Musik nicht schlafen | {PER} a passé une nuit blanche à cause de la musique"
    - There was drilling all morning on {DAY} | El {DAY} taladraron toda la mañana | Am {DAY} wurde den ganzen Morgen gebohrt | Il y a eu des travaux toute la matinée {DAY}
    - The group from {CITY} keeps slamming doors | El grupo de {CITY} no para de dar portazos | Die Gruppe aus {CITY} knallt ständig mit den Türen | Le groupe de {CITY} claque sans cesse les portes
    - We hear the lift all night in {ROOM} | En la {ROOM} oímos el ascensor toda la noche | In {ROOM} hören wir die ganze Nacht den Aufzug | Dans la {ROOM} nous entendons la machinerie toute la nuit
  something_is_broken:
    - The heating in {ROOM} does not work | La calefacción de la {ROOM} no funciona | Die Heizung in {ROOM} funktioniert nicht | Le chauffage de la {ROOM} ne marche pas
    - We have had no hot water since {DAY} | No tenemos agua caliente desde el {DAY} | Wir haben seit {DAY} kein warmes Wasser | La douche est froide depuis {DAY}
    - "{PER} cannot close the window | {PER} no puede cerrar la ventana | {PER} kann das Fenster nicht schließen | {PER} ne peut pas fermer la fenêtre"
    - My key card will not open {ROOM} | Mi tarjeta no abre la {ROOM} | Meine Schlüsselkarte öffnet {ROOM} nicht | Ma carte ne déverrouille pas la {ROOM}
    - The television only shows a channel from {CITY} | La tele solo muestra un canal de {CITY} | Der Fernseher zeigt nur einen Sender aus {CITY} | La télévision ne montre que la chaîne de {CITY}
  housekeeping:
    - Please bring fresh towels to {ROOM} | Traigan toallas limpias a la {ROOM} | Bitte bringen Sie frische Handtücher auf {ROOM} | Apportez des serviettes propres à la {ROOM}
    - Nobody has made the beds since {DAY} | Nadie hace las camas desde el {DAY} | Seit {DAY} hat niemand die Betten gemacht | Personne ne fait les lits depuis {DAY}
    - "{PER} would like another pillow | {PER} quiere otra almohada | {PER} hätte gern noch ein Kissen | {PER} voudrait un autre oreiller"
    - The bathroom in {ROOM} is dirty | El baño de la {ROOM} está sucio | Das Bad in {ROOM} ist schmutzig | La salle de bain de la {ROOM} est sale
    - Could you tidy up while we are in {CITY} ? | ¿ Pueden ordenar mientras estamos en {CITY} ? | Könnten Sie aufräumen während wir in {CITY} sind ? | Pourriez-vous ranger pendant notre sortie à {CITY} ?
  lost_property:
    - I left my coat in {ROOM} | Me dejé el abrigo en la {ROOM} | Ich habe meinen Mantel in {ROOM} vergessen | Mon manteau est resté dans la {ROOM}
    - Has anyone found the passport of {PER} ? | ¿ Alguien ha encontrado el pasaporte de {PER} ? | Hat jemand den Pass von {PER} gefunden ? | A-t-on trouvé le passeport de {PER} ?
    - Could you post my charger to {CITY} ? | ¿ Podrían mandarme el cargador a {CITY} ? | Könnten Sie mein Ladegerät nach {CITY} schicken ? | Pourriez-vous envoyer mon chargeur à {CITY} ?
    - My car keys have been missing since {DAY} | No encuentro las llaves del coche desde el {DAY} | Meine Autoschlüssel sind seit {DAY} verschwunden | Mes clés de voiture ont disparu depuis {DAY}
    - "{PER} forgot a ring by the bed | {PER} olvidó un anillo junto a la cama | {PER} hat einen Ring am Bett liegen lassen | {PER} a oublié une bague près du lit"

openings:
  - " | | | "
  - Hello , | Hola , | Hallo , | Bonjour ,
  - Good evening . | Buenas noches . | Guten Abend . | Bonsoir .
  - This is {PER} . | Soy {PER} . | Hier ist {PER} . | Ici {PER} .
  - Sorry to bother you . | Perdonen la molestia . | Entschuldigen Sie die Störung . | Désolé de vous déranger .
  - I am writing from {CITY} . | Escribo desde {CITY} . | Ich schreibe aus {CITY} . | Je vous écris de {CITY} .
closings:
  - " | | | "
  - Thank you . | Gracias . | Danke . | Merci .
  - It is urgent . | Es urgente . | Es ist dringend . | Le temps presse .
  - Please answer by {DAY} . | Respondan antes del {DAY} . | Bitte antworten Sie bis {DAY} . | Répondez avant {DAY} .
  - Regards , {PER} | Saludos , {PER} | Grüße , {PER} | Cordialement , {PER}

# A slot's value with no "|" is the same in every language. The names are invented.
slots:
  first: [Ana, Omar, Mei, Ivan, Lena, Tom, Priya, Jonas, Sofia, Kofi, Yuki, Marta, Luis, Nadia, Erik, Amara]
  last: [Novak, Haddad, Chen, Berg, Okafor, Rossi, Silva, Tanaka, Meyer, Dubois, Kaya, Lind, Costa, Singh]
  CITY:
    - Oslo
    - Lima
    - Madrid
    - Dublin
    - Porto
    - Toronto
    - Nairobi
    - Helsinki
    - Buenos Aires
    - San Diego
    - New York | Nueva York | New York | New York
    - Cape Town | Ciudad del Cabo | Kapstadt | Cape Town
    - Munich | Múnich | München | Munich
    - Rome | Roma | Rom | Rome
    - Vienna | Viena | Wien | Vienne
    - Warsaw | Varsovia | Warschau | Varsovie
  DAY:
    - Monday | lunes | Montag | lundi
    - Tuesday | martes | Dienstag | mardi
    - Wednesday | miércoles | Mittwoch | mercredi
    - Thursday | jueves | Donnerstag | jeudi
    - Friday | viernes | Freitag | vendredi
    - Saturday | sábado | Samstag | samedi
    - Sunday | domingo | Sonntag | dimanche
  ROOM: [room | habitación | Zimmer | chambre, suite | suite | Suite | suite]
